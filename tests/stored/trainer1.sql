PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE queue (place INTEGER PRIMARY KEY, arch TEXT NOT NULL, repeat INTEGER NOT NULL);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('space','{"built_in": "nasbench201"}');
INSERT INTO "settings" VALUES('direction','"maximize"');
INSERT INTO "settings" VALUES('metric','"accuracy"');
INSERT INTO "settings" VALUES('seed','0');
INSERT INTO "settings" VALUES('strategy','"guided"');
INSERT INTO "settings" VALUES('budget','2');
INSERT INTO "settings" VALUES('source','"the trainer on data 557f2722f2e9 with Recipe(width=16, depth=1, stages=3, epochs=1, batch_size=12, lr=0.005, weight_decay=0.05)"');
INSERT INTO "settings" VALUES('other_objectives','{}');
INSERT INTO "settings" VALUES('limits','["parameters<=100k"]');
INSERT INTO "settings" VALUES('has_predicates','false');
INSERT INTO "settings" VALUES('facts','["params", "parameters"]');
CREATE TABLE trials (
        number INTEGER PRIMARY KEY, arch TEXT NOT NULL, seed INTEGER NOT NULL,
        origin TEXT NOT NULL, state TEXT NOT NULL, value REAL, metrics TEXT NOT NULL DEFAULT '{}',
        reason TEXT, predicted REAL, started REAL, finished REAL, owner TEXT,
        ruled_out INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL);
INSERT INTO "trials" VALUES(0,'|skip_connect~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|nor_conv_1x1~2|',1463396095,'proposed','complete',0.085,'{"parameters": 84218.0, "accuracy": 0.085, "loss": 2.293562889099121, "seconds": 1.1885495540000193}',NULL,NULL,1.79891137095850086212e+09,1.79891137215546751022e+09,'059625fbec4f42f4bce90617d98e5463',0,2);
INSERT INTO "trials" VALUES(1,'|skip_connect~0|+|nor_conv_1x1~0|avg_pool_3x3~1|+|none~0|skip_connect~1|avg_pool_3x3~2|',1942027521,'proposed','complete',0.165,'{"parameters": 78618.0, "accuracy": 0.165, "loss": 2.451456308364868, "seconds": 0.10400395000033313}',NULL,NULL,1.79891137217147612566e+09,1.79891137229879784589e+09,'059625fbec4f42f4bce90617d98e5463',0,4);
CREATE INDEX trials_by_revision ON trials (revision);
COMMIT;
