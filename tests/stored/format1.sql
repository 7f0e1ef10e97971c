-- A study as format 1 stores it. Never edit this: every release must open it.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE queue (place INTEGER PRIMARY KEY, arch TEXT NOT NULL, repeat INTEGER NOT NULL);
INSERT INTO "queue" VALUES(1,'depth=8|lr=0.01',0);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('space','{"choices": {"depth": {"values": [2, 4, 8]}, "lr": {"low": 0.0001, "high": 0.1, "log": true}}}');
INSERT INTO "settings" VALUES('direction','"minimize"');
INSERT INTO "settings" VALUES('metric','"loss"');
INSERT INTO "settings" VALUES('seed','7');
INSERT INTO "settings" VALUES('strategy','"guided"');
INSERT INTO "settings" VALUES('budget','10');
INSERT INTO "settings" VALUES('source','null');
INSERT INTO "settings" VALUES('other_objectives','{}');
INSERT INTO "settings" VALUES('limits','[]');
INSERT INTO "settings" VALUES('has_predicates','false');
INSERT INTO "settings" VALUES('facts','[]');
CREATE TABLE trials (
        number INTEGER PRIMARY KEY, arch TEXT NOT NULL, seed INTEGER NOT NULL,
        origin TEXT NOT NULL, state TEXT NOT NULL, value REAL, metrics TEXT NOT NULL DEFAULT '{}',
        reason TEXT, predicted REAL, started REAL, finished REAL, owner TEXT,
        ruled_out INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL);
INSERT INTO "trials" VALUES(0,'depth=2|lr=0.01',0,'added','complete',0.5,'{"loss": 0.5}',NULL,NULL,NULL,1.79888277634227561948e+09,NULL,0,1);
INSERT INTO "trials" VALUES(1,'depth=4|lr=0.001',867361342,'enqueued','complete',0.25,'{"loss": 0.25, "seconds": 12.0}',NULL,NULL,1.79888277634594631192e+09,1.79888277634745311732e+09,NULL,0,3);
INSERT INTO "trials" VALUES(2,'depth=4|lr=0.00349',478993077,'proposed','failed',NULL,'{}','out of memory',NULL,1.79888277636805629733e+09,1.79888277636978435513e+09,NULL,0,5);
INSERT INTO "trials" VALUES(3,'depth=8|lr=0.000706',1341321889,'proposed','running',NULL,'{}',NULL,NULL,1.79888277637281775471e+09,NULL,NULL,0,6);
CREATE INDEX trials_by_revision ON trials (revision);
COMMIT;
