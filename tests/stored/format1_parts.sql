PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE queue (place INTEGER PRIMARY KEY, arch TEXT NOT NULL, repeat INTEGER NOT NULL);
INSERT INTO "queue" VALUES(1,'body:depth=1|width=32;recipe:lr=0.0001|act=a',1);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('space','{"parts": {"body": {"choices": {"depth": {"values": [1, 2, 3, 4, 5, 6]}, "width": {"values": [8, 16, 32, 64]}}}, "recipe": {"choices": {"lr": {"low": 0.0001, "high": 0.1, "log": true}, "act": {"values": ["a", "b"]}}}}}');
INSERT INTO "settings" VALUES('direction','"minimize"');
INSERT INTO "settings" VALUES('metric','"loss"');
INSERT INTO "settings" VALUES('seed','5');
INSERT INTO "settings" VALUES('strategy','"guided"');
INSERT INTO "settings" VALUES('budget','22');
INSERT INTO "settings" VALUES('source','null');
INSERT INTO "settings" VALUES('other_objectives','{}');
INSERT INTO "settings" VALUES('limits','["size<=100", "depth<=5"]');
INSERT INTO "settings" VALUES('has_predicates','true');
INSERT INTO "settings" VALUES('facts','["size"]');
CREATE TABLE trials (
        number INTEGER PRIMARY KEY, arch TEXT NOT NULL, seed INTEGER NOT NULL,
        origin TEXT NOT NULL, state TEXT NOT NULL, value REAL, metrics TEXT NOT NULL DEFAULT '{}',
        reason TEXT, predicted REAL, started REAL, finished REAL, owner TEXT,
        ruled_out INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL);
INSERT INTO "trials" VALUES(0,'body:depth=4|width=16;recipe:lr=0.00277|act=a',1067162488,'proposed','complete',0.4,'{"size": 64.0, "depth": 4.0}',NULL,NULL,1.7989055662466785908e+09,1.79890556624922037126e+09,NULL,0,25);
INSERT INTO "trials" VALUES(1,'body:depth=3|width=64;recipe:lr=0.000781|act=b',2039029340,'proposed','failed',NULL,'{"size": 192.0, "depth": 3.0}','Note: the node was drained',NULL,1.79890556625152444845e+09,1.79890556625311636923e+09,NULL,1,26);
INSERT INTO "trials" VALUES(2,'body:depth=1|width=16;recipe:lr=0.0482|act=b',1843011536,'proposed','complete',0.0985,'{"size": 16.0, "depth": 1.0, "loss": 0.0985, "seconds": 1.0}',NULL,NULL,1.79890556625980973246e+09,1.79890556626195621489e+09,'3abbbe4aaf7d40ebabe81d28147efcee',0,27);
INSERT INTO "trials" VALUES(3,'body:depth=2|width=8;recipe:lr=0.000194|act=b',681248375,'proposed','complete',0.2,'{"size": 16.0, "depth": 2.0, "loss": 0.2, "seconds": 2.0}',NULL,NULL,1.7989055662641141415e+09,1.79890556626585149764e+09,'3abbbe4aaf7d40ebabe81d28147efcee',0,28);
INSERT INTO "trials" VALUES(4,'body:depth=6|width=32;recipe:lr=0.0538|act=b',1747830719,'proposed','complete',0.05025,'{"size": 192.0, "depth": 6.0, "loss": 0.05025, "seconds": 6.0}',NULL,NULL,1.79890556626790523524e+09,1.79890556626971578595e+09,'3abbbe4aaf7d40ebabe81d28147efcee',1,29);
INSERT INTO "trials" VALUES(5,'body:depth=6|width=16;recipe:lr=0.0001301|act=a',338839505,'proposed','failed',NULL,'{"size": 96.0, "depth": 6.0}','RuntimeError: CUDA out of memory',NULL,1.79890556627556395525e+09,1.79890556627931618685e+09,'3abbbe4aaf7d40ebabe81d28147efcee',1,30);
INSERT INTO "trials" VALUES(6,'body:depth=2|width=64;recipe:lr=0.0335|act=a',1799087975,'proposed','complete',0.090625,'{"size": 128.0, "depth": 2.0, "loss": 0.090625, "seconds": 2.0}',NULL,NULL,1.79890556628263807289e+09,1.79890556628480434422e+09,'3abbbe4aaf7d40ebabe81d28147efcee',1,31);
INSERT INTO "trials" VALUES(7,'body:depth=5|width=8;recipe:lr=0.00999|act=b',1443017650,'proposed','failed',NULL,'{"size": 40.0, "depth": 5.0, "seconds": 5.0}','loss was inf.',NULL,1.79890556628753638264e+09,1.79890556628963375093e+09,'3abbbe4aaf7d40ebabe81d28147efcee',0,32);
INSERT INTO "trials" VALUES(8,'body:depth=6|width=64;recipe:lr=0.1|act=b',193596738,'proposed','complete',0.053625,'{"size": 384.0, "depth": 6.0, "loss": 0.053625, "seconds": 6.0}',NULL,5.07551270641495369528e-02,1.79890556630811214444e+09,1798905566.31048,'3abbbe4aaf7d40ebabe81d28147efcee',1,33);
INSERT INTO "trials" VALUES(9,'body:depth=6|width=32;recipe:lr=0.1|act=a',1292187849,'proposed','failed',NULL,'{"size": 192.0, "depth": 6.0}','A result must be a number or a dict of numbers, not None.',5.18019404151340290276e-02,1.79890556632607841493e+09,1.79890556633147501944e+09,'3abbbe4aaf7d40ebabe81d28147efcee',1,34);
INSERT INTO "trials" VALUES(10,'body:depth=6|width=16;recipe:lr=0.1|act=b',1736693695,'proposed','complete',0.1575,'{"size": 96.0, "depth": 6.0, "loss": 0.1575, "seconds": 6.0}',NULL,5.167648320100619308e-02,1.79890556635368323323e+09,1.79890556635690760612e+09,'3abbbe4aaf7d40ebabe81d28147efcee',1,35);
INSERT INTO "trials" VALUES(11,'body:depth=6|width=32;recipe:lr=0.0697|act=b',108029311,'proposed','complete',4.22499999999999958921e-02,'{"size": 192.0, "depth": 6.0, "loss": 0.042249999999999996, "seconds": 6.0}',NULL,5.07160406234102925648e-02,1.79890556637997198101e+09,1.79890556638330268855e+09,'3abbbe4aaf7d40ebabe81d28147efcee',1,36);
INSERT INTO "trials" VALUES(12,'body:depth=1|width=32;recipe:lr=0.1|act=b',1246641079,'proposed','complete',0.11025,'{"size": 32.0, "depth": 1.0, "loss": 0.11025, "seconds": 1.0}',NULL,8.15327517114867172942e-02,1.79890556663182830813e+09,1.79890556663421368596e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,38);
INSERT INTO "trials" VALUES(13,'body:depth=3|width=32;recipe:lr=0.1|act=b',1651829583,'proposed','complete',0.11425,'{"size": 96.0, "depth": 3.0, "loss": 0.11425, "seconds": 3.0}',NULL,7.20194071573201227698e-02,1.79890556666522121427e+09,1.79890556666745615004e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,40);
INSERT INTO "trials" VALUES(14,'body:depth=1|width=32;recipe:lr=0.001307|act=a',1869450916,'proposed','complete',0.04725,'{"size": 32.0, "depth": 1.0, "loss": 0.04725, "seconds": 1.0}',NULL,1.08971946558405141658e-01,1.7989055666938769817e+09,1.79890556669615840918e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,42);
INSERT INTO "trials" VALUES(15,'body:depth=1|width=32;recipe:lr=0.000344|act=a',108091653,'proposed','complete',8.42499999999999915623e-02,'{"size": 32.0, "depth": 1.0, "loss": 0.08424999999999999, "seconds": 1.0}',NULL,5.00815857795888635939e-02,1.79890556675041437149e+09,1.79890556675558376314e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,44);
INSERT INTO "trials" VALUES(16,'body:depth=1|width=32;recipe:lr=0.0001|act=a',534879822,'proposed','complete',0.05325,'{"size": 32.0, "depth": 1.0, "loss": 0.05325, "seconds": 1.0}',NULL,6.60471738571458133471e-02,1.79890556679961252217e+09,1.79890556680338311191e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,46);
INSERT INTO "trials" VALUES(17,'body:depth=1|width=32;recipe:lr=0.001186|act=a',1400230980,'proposed','complete',0.11125,'{"size": 32.0, "depth": 1.0, "loss": 0.11125, "seconds": 1.0}',NULL,5.32670353522355297104e-02,1.7989055668525550366e+09,1.79890556685570454599e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,48);
INSERT INTO "trials" VALUES(18,'body:depth=1|width=32;recipe:lr=0.001307|act=a',1130254415,'confirming','complete',0.04625,'{"size": 32.0, "depth": 1.0, "loss": 0.04625, "seconds": 1.0}',NULL,NULL,1.79890556685861253733e+09,1.7989055668613772392e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,50);
INSERT INTO "trials" VALUES(19,'body:depth=1|width=32;recipe:lr=0.0001|act=a',878470546,'confirming','complete',0.07725,'{"size": 32.0, "depth": 1.0, "loss": 0.07725, "seconds": 1.0}',NULL,NULL,1.79890556686407971382e+09,1.79890556686667037007e+09,'78cc563efe2a40088a2cf8ed0820cc59',0,52);
INSERT INTO "trials" VALUES(20,'body:depth=1|width=32;recipe:lr=0.001307|act=a',0,'added','complete',0.3,'{"size": 32.0, "depth": 1.0, "loss": 0.3}',NULL,NULL,NULL,1.7989055668705289364e+09,NULL,0,53);
INSERT INTO "trials" VALUES(21,'body:depth=3|width=32;recipe:lr=0.0001|act=a',1841793544,'proposed','running',NULL,'{"size": 96.0, "depth": 3.0}',NULL,0.0766852478998461,1.79890556690234422682e+09,NULL,NULL,0,54);
INSERT INTO "trials" VALUES(22,'body:depth=1|width=32;recipe:lr=0.0001|act=b',1968433652,'proposed','running',NULL,'{"size": 32.0, "depth": 1.0}',NULL,7.16711986290345104411e-02,1.79890556692974042888e+09,NULL,'2ec27e981d0f49d2ac33bdcc3b95f70f',0,55);
CREATE INDEX trials_by_revision ON trials (revision);
COMMIT;
