PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE queue (place INTEGER PRIMARY KEY, arch TEXT NOT NULL, repeat INTEGER NOT NULL);
INSERT INTO "queue" VALUES(1,'|nor_conv_1x1~0|+|nor_conv_1x1~0|nor_conv_1x1~1|+|nor_conv_1x1~0|nor_conv_1x1~1|nor_conv_1x1~2|',0);
INSERT INTO "queue" VALUES(2,'|skip_connect~0|+|skip_connect~0|skip_connect~1|+|skip_connect~0|skip_connect~1|skip_connect~2|',1);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('space','{"built_in": "nasbench201"}');
INSERT INTO "settings" VALUES('direction','"maximize"');
INSERT INTO "settings" VALUES('metric','"accuracy"');
INSERT INTO "settings" VALUES('seed','3');
INSERT INTO "settings" VALUES('strategy','"guided"');
INSERT INTO "settings" VALUES('budget','21');
INSERT INTO "settings" VALUES('source','"the command sh -c ''case $ARCHSIFT_NUMBER in\n3) exit 3;; 4) echo accuracy=nan latency=1;; 5) sleep 60;; 6) echo acc=0.99 latency=2;;\n7) echo accuracy=0.98;; *) echo accuracy=0.$((ARCHSIFT_SEED % 90)) latency=$((ARCHSIFT_SEED % 7));;\nesac''"');
INSERT INTO "settings" VALUES('other_objectives','{}');
INSERT INTO "settings" VALUES('limits','["params<=1e6", "latency<=5"]');
INSERT INTO "settings" VALUES('has_predicates','false');
INSERT INTO "settings" VALUES('facts','["params"]');
CREATE TABLE trials (
        number INTEGER PRIMARY KEY, arch TEXT NOT NULL, seed INTEGER NOT NULL,
        origin TEXT NOT NULL, state TEXT NOT NULL, value REAL, metrics TEXT NOT NULL DEFAULT '{}',
        reason TEXT, predicted REAL, started REAL, finished REAL, owner TEXT,
        ruled_out INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL);
INSERT INTO "trials" VALUES(0,'|nor_conv_3x3~0|+|nor_conv_3x3~0|nor_conv_3x3~1|+|nor_conv_3x3~0|nor_conv_3x3~1|nor_conv_3x3~2|',0,'added','complete',0.97,'{"params": 1531546.0, "accuracy": 0.97, "latency": 1.0}',NULL,NULL,NULL,1.79890555988135671617e+09,NULL,1,1);
INSERT INTO "trials" VALUES(1,'|skip_connect~0|+|skip_connect~0|skip_connect~1|+|skip_connect~0|skip_connect~1|skip_connect~2|',0,'added','complete',0.5,'{"params": 73306.0, "accuracy": 0.5}',NULL,NULL,NULL,1.79890555988137292864e+09,NULL,0,2);
INSERT INTO "trials" VALUES(2,'|skip_connect~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|nor_conv_3x3~2|',2139531306,'proposed','complete',0.6,'{"params": 344346.0, "accuracy": 0.6, "latency": 0.5}',NULL,NULL,1.79890556014678978926e+09,1.79890556030583620072e+09,'ed14ed565df84ebb879b67ec7b35944d',0,43);
INSERT INTO "trials" VALUES(3,'|nor_conv_3x3~0|+|skip_connect~0|avg_pool_3x3~1|+|nor_conv_3x3~0|none~1|nor_conv_1x1~2|',815595656,'proposed','failed',NULL,'{"params": 587386.0}','It exited with code 3.',NULL,1.79890556030873632431e+09,1.79890556045279717449e+09,'ed14ed565df84ebb879b67ec7b35944d',0,6);
INSERT INTO "trials" VALUES(4,'|skip_connect~0|+|none~0|nor_conv_1x1~1|+|skip_connect~0|skip_connect~1|avg_pool_3x3~2|',1618090026,'proposed','failed',NULL,'{"params": 101306.0, "latency": 1.0}','accuracy was nan.',NULL,1.79890556045845198627e+09,1.79890556060003280634e+09,'ed14ed565df84ebb879b67ec7b35944d',0,8);
INSERT INTO "trials" VALUES(5,'|nor_conv_3x3~0|+|nor_conv_1x1~0|skip_connect~1|+|none~0|nor_conv_3x3~1|nor_conv_3x3~2|',509894164,'proposed','failed',NULL,'{"params": 830426.0}','It ran past the timeout of 3 seconds.',NULL,1.79890556060336947443e+09,1.79890556377850890164e+09,'ed14ed565df84ebb879b67ec7b35944d',0,10);
INSERT INTO "trials" VALUES(6,'|nor_conv_1x1~0|+|avg_pool_3x3~0|nor_conv_1x1~1|+|none~0|avg_pool_3x3~1|avg_pool_3x3~2|',975930116,'proposed','failed',NULL,'{"params": 129306.0, "acc": 0.99, "latency": 2.0}','No number was reported for ''accuracy''. It gave ''acc, latency''. Report it as accuracy=0.93, with no unit or comma.',NULL,1.7989055637839109897e+09,1.7989055639220707417e+09,'ed14ed565df84ebb879b67ec7b35944d',0,12);
INSERT INTO "trials" VALUES(7,'|nor_conv_1x1~0|+|nor_conv_3x3~0|skip_connect~1|+|skip_connect~0|nor_conv_1x1~1|nor_conv_1x1~2|',1489599850,'proposed','failed',NULL,'{"params": 400346.0, "accuracy": 0.98}','No number was reported for ''latency''. It gave ''accuracy''. Report it as latency=0.93, with no unit or comma.',NULL,1.79890556392491364479e+09,1.79890556408333349225e+09,'ed14ed565df84ebb879b67ec7b35944d',0,14);
INSERT INTO "trials" VALUES(8,'|nor_conv_3x3~0|+|skip_connect~0|skip_connect~1|+|nor_conv_3x3~0|skip_connect~1|nor_conv_3x3~2|',969869971,'proposed','complete',0.1,'{"params": 802426.0, "accuracy": 0.1, "latency": 0.0}',NULL,8.0687892292875385003e-01,1.79890556432501840596e+09,1.79890556444930720331e+09,'ed14ed565df84ebb879b67ec7b35944d',0,16);
INSERT INTO "trials" VALUES(9,'|avg_pool_3x3~0|+|avg_pool_3x3~0|nor_conv_3x3~1|+|avg_pool_3x3~0|nor_conv_3x3~1|nor_conv_3x3~2|',768152970,'proposed','complete',0.0,'{"params": 802426.0, "accuracy": 0.0, "latency": 4.0}',NULL,7.16559600399810925352e-01,1.798905564469171524e+09,1.79890556459503269193e+09,'ed14ed565df84ebb879b67ec7b35944d',0,18);
INSERT INTO "trials" VALUES(10,'|skip_connect~0|+|nor_conv_3x3~0|none~1|+|nor_conv_3x3~0|skip_connect~1|nor_conv_3x3~2|',645603247,'proposed','complete',0.37,'{"params": 802426.0, "accuracy": 0.37, "latency": 2.0}',NULL,5.76463191292707843871e-01,1.79890556461671042437e+09,1.79890556475047445296e+09,'ed14ed565df84ebb879b67ec7b35944d',0,20);
INSERT INTO "trials" VALUES(11,'|nor_conv_3x3~0|+|none~0|none~1|+|nor_conv_3x3~0|nor_conv_3x3~1|none~2|',1893494889,'proposed','complete',0.9,'{"params": 802426.0, "accuracy": 0.9, "latency": 6.0}',NULL,5.9856632191157876921e-01,1.79890556477326583862e+09,1798905564.87196,'ed14ed565df84ebb879b67ec7b35944d',0,22);
INSERT INTO "trials" VALUES(12,'|nor_conv_3x3~0|+|skip_connect~0|nor_conv_3x3~1|+|none~0|skip_connect~1|nor_conv_3x3~2|',276037925,'proposed','complete',0.5,'{"params": 802426.0, "accuracy": 0.5, "latency": 2.0}',NULL,7.4689178350829465991e-01,1.7989055648909349442e+09,1.79890556499248218539e+09,'ed14ed565df84ebb879b67ec7b35944d',0,24);
INSERT INTO "trials" VALUES(13,'|skip_connect~0|+|nor_conv_3x3~0|nor_conv_3x3~1|+|none~0|none~1|nor_conv_3x3~2|',1517935545,'proposed','complete',0.45,'{"params": 802426.0, "accuracy": 0.45, "latency": 0.0}',NULL,7.04233950006504905161e-01,1.79890556501194477084e+09,1.79890556511249661447e+09,'ed14ed565df84ebb879b67ec7b35944d',0,26);
INSERT INTO "trials" VALUES(14,'|nor_conv_3x3~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|avg_pool_3x3~2|',1780793546,'proposed','complete',0.86,'{"params": 344346.0, "accuracy": 0.86, "latency": 0.0}',NULL,6.05779643008179213836e-01,1.79890556513437199596e+09,1.79890556524131822583e+09,'ed14ed565df84ebb879b67ec7b35944d',0,28);
INSERT INTO "trials" VALUES(15,'|avg_pool_3x3~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|avg_pool_3x3~2|',513684984,'proposed','complete',0.84,'{"params": 101306.0, "accuracy": 0.84, "latency": 1.0}',NULL,7.89153270946056251133e-01,1.79890556526296138762e+09,1.7989055653595383168e+09,'ed14ed565df84ebb879b67ec7b35944d',0,30);
INSERT INTO "trials" VALUES(16,'|nor_conv_3x3~0|+|nor_conv_3x3~0|none~1|+|nor_conv_3x3~0|avg_pool_3x3~1|avg_pool_3x3~2|',481899030,'proposed','complete',0.6,'{"params": 802426.0, "accuracy": 0.6, "latency": 4.0}',NULL,0.863205225496439,1.79890556537943840029e+09,1.79890556547133064271e+09,'ed14ed565df84ebb879b67ec7b35944d',0,32);
INSERT INTO "trials" VALUES(17,'|nor_conv_3x3~0|+|avg_pool_3x3~0|avg_pool_3x3~1|+|nor_conv_1x1~0|nor_conv_1x1~1|avg_pool_3x3~2|',1137229795,'proposed','complete',0.55,'{"params": 372346.0, "accuracy": 0.55, "latency": 2.0}',NULL,8.52336224328397618066e-01,1.7989055654895768166e+09,1.79890556558572626113e+09,'ed14ed565df84ebb879b67ec7b35944d',0,34);
INSERT INTO "trials" VALUES(18,'|nor_conv_3x3~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|avg_pool_3x3~2|',1266664196,'confirming','complete',0.56,'{"params": 344346.0, "accuracy": 0.56, "latency": 0.0}',NULL,NULL,1.798905565587821722e+09,1.79890556570515251161e+09,'ed14ed565df84ebb879b67ec7b35944d',0,36);
INSERT INTO "trials" VALUES(19,'|avg_pool_3x3~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|avg_pool_3x3~2|',840318266,'confirming','complete',0.56,'{"params": 101306.0, "accuracy": 0.56, "latency": 4.0}',NULL,NULL,1.79890556570784616472e+09,1.79890556581198740007e+09,'ed14ed565df84ebb879b67ec7b35944d',0,38);
INSERT INTO "trials" VALUES(20,'|nor_conv_3x3~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|avg_pool_3x3~2|',882756665,'confirming','complete',0.35,'{"params": 344346.0, "accuracy": 0.35, "latency": 0.0}',NULL,NULL,1.79890556581600213046e+09,1.79890556592922067642e+09,'ed14ed565df84ebb879b67ec7b35944d',0,40);
INSERT INTO "trials" VALUES(21,'|avg_pool_3x3~0|+|avg_pool_3x3~0|none~1|+|nor_conv_1x1~0|avg_pool_3x3~1|avg_pool_3x3~2|',1764108563,'confirming','complete',0.23,'{"params": 101306.0, "accuracy": 0.23, "latency": 0.0}',NULL,NULL,1.79890556593198156355e+09,1.79890556603992509843e+09,'ed14ed565df84ebb879b67ec7b35944d',0,42);
INSERT INTO "trials" VALUES(22,'|nor_conv_3x3~0|+|none~0|nor_conv_3x3~1|+|none~0|none~1|nor_conv_3x3~2|',331399482,'proposed','running',NULL,'{"params": 802426.0}',NULL,5.90278678259956057772e-01,1.79890556607004356388e+09,NULL,'0dec961bd5714b1bb731285d8e5fdfd8',0,44);
CREATE INDEX trials_by_revision ON trials (revision);
COMMIT;
