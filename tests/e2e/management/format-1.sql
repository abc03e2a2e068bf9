-- A SQLite store as the release of format 1 wrote it. Its key is in the test that opens it.
BEGIN TRANSACTION;
CREATE TABLE _sqlx_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO "_sqlx_migrations" VALUES(1,'records','2026-12-29 16:29:39',1,X'E239FF8C10ED283B1FAA63BFF1057F94817F1ACFC0BD707D56C4666291AA537CEC62593224CC05549BB5D1B3A92E595D',1662114);
CREATE TABLE head (
    revision BIGINT NOT NULL,
    -- Deletions up to this revision are forgotten. A reader that is further behind reads all.
    horizon BIGINT NOT NULL,
    -- A known text, sealed with the store's key. Empty until the first start.
    key_check TEXT NOT NULL
);
INSERT INTO "head" VALUES(7,0,'/XxAZMYYAfBCeE3ss/dxa34lmcdbcskNbMWGPQ==');
CREATE TABLE records (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    revision BIGINT NOT NULL,
    -- JSON, sealed with the store's key. Empty for a deletion.
    sealed TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);
INSERT INTO "records" VALUES('ManagedSecret','vendor',1,'kGxgMzQz8VjAd4N0Y3tGz7bDAytT28VBgJn21b5PeVTzgWa32ovnmlqGMwoOsvTVQlEfMRw5GRyrp0XW5y0JXVpY8IQYpSzgzW65NAsWb71N8Ns9/q4mXfbhaZ89z2EuqmlGeXV25NX8glE8ev0tKQbvVWiq6Hh4v3Ovrq+BCC/0tSkYiWAQ7H9Ug1SAK8FuHpnEQTRwi1nApi5nRjoC7v5oI+c/yuaz7nf+5/kfEdN4RSoluygHWjVjEFLMSwOSttlOGkotrJHmttOCQtCo8nejaopRtdlrvVDKsS/pTNT6zfJKt+/ARjBSkUSUBAW5U79sphPnyQyylAz9OPKI0du9+a/QfphZMHsenssrI1f53XRqFcJ3bYoYHHY=');
INSERT INTO "records" VALUES('RestApi','shop',2,'rk+6kpoEH4cu7N8jsMRBze008Eb5XX9U/BcpFUSrVkYQ2bu945h7umTvzHaOu2RffWNkk5Tik0d96BmWwgQ8OJxSitejfwTbjuDmj0te8jJrXbp/x08Rf3n9Nb9SnU1E0drc8CAyPfDvVEDgl7yEEeRBdKUl9clQS/le3vYW1D8DdgeMHW5534mYdoXKxWmjGpfL7drtnagiTXvwnHhtgklmaQf0Dwd5GI/PNKxWu3SJfqOeu8oU4cPZDaGUGn4HsDLuUihq6iVKykA3XUfPGCHNyrj7nRlwJOJtjULcSt4eSzMubjedMR+8ZYCZ9PIZI3+rHaiMuYSljtyZ+diEP/u+9UE4xN1aO3LcGoDahdRrH84/txiknGPKpTqMk+cog1IY5tWGKA3wh1v745aXcIZs6u+3qIV3eLblqq0mw5MhsQyAJCngmY6VsOBE0Gabd2zbDTzbzfUFHwAiw2esHFLGZpSwC/TyXpuOK/Sd8tBGK4ragK1aSsWipA7M5Mymrl+NFclBcKgDLxlcfkJCB3s4OJMLS9rt8k7PmlFdkY/QrEKy+ISpsSln4DV5/oXpWndJiKyuIS6506yak0JQuzbVsLQ2imCXT/nJzTHpkUYL4sSU4ZgAl8eSuEmC0pBkeuYJQ9Na');
INSERT INTO "records" VALUES('ApiKey','RestApi/shop/ann',3,'XgWwpKzziv/8fBMYD68FJeXa2ql9HD2rwJ+9b1HP3gNdcFlJVUgPFnJKRFVcaV+8JW6zrYF6HbWR5kIcTF/Zhbv7gWwVGpCETt//w8B0xcggBuDOHANkwMy4a1GS/fFazAFAfxkxu45I4+7buOemvaHWU6Jz+z3vz9zd9MlmLRwbjuXu75jjIH1gJgsi6Upxn01OKgWIphVXe/gFqF399YxPAH4B4nQ3+jr7GVCjKk197gqX7Wd9KmIzHLPakktZZefpaPviwQT9W8mSPcchQWlXFPcNX1Bs66yf6Kg6DGTwsEskLrQrpDlv9a1y0M27nen8oSxcafTF2Hc9k4MGR1iqWSQwq5crbA2XUnDPBbgTUC/X8tSOhKDO/9XuqT2Q5T9q5G92CZuICV7D5F9Z7umrL2G3Y1P9+RsiYEAlD/57+Q==');
INSERT INTO "records" VALUES('LlmProvider','vendor',4,'tnxKUYeqApJSRK7xgvQ+zkWUalOnWHF4OPO7DPfUAhbgka1jZOs3D6F4I3+c4843HPO+KSi65Qsr4zfB+BZaZ7MU+64ggi+ls6V0nwaVr3CbpSLGY5sn85KRl0CQRX6W9HOeKh29W4zlkLKsHqn6zoaQTnw/PXUAuhLigy7Tt35d2xIV1BLLt5VeFFHkKp514cW8z6zxxCRheXSeI2pwEzD9B5pW7tEwqQH6gpbC9GuO6D0EsXIBEiXS8QaP05Dr06201OuoJKJ8YLB1CsHqDeEIIRtezXAuRkadBDi5kUouTy93sZWsK29pMIpI7J9g1/IFp2Z7T1OzVOsTb0Y2o9zA1OawJ5VI679MGN+s6zTSuqvDmJVCr7wdRsrhIyiE2humKcvPYMMVrCH617f+dBBbQctLoFaAij8RvCkAYXYOUbrh2GoKMtbabdMUBUm/32CTopBtrMO7W9tzY+N1dFLOOmMTRIu9rI6dBfvmrzV3ou4H9KC6/sYM7nUhqdOwsqRX8xRhk0Ke8YJ4t+pmwgU=');
INSERT INTO "records" VALUES('LlmProxy','app',5,'pVrMSrEpXJACh440eFD/F1gtJiJlBCHyL7RuqZ45b5X7ZUig1IDcYa89gX/54j09JdfEdtoa9xac3+F4SBUi/8yQi0XjB8nyFTgql+ecqA+cQIxy6O5AIARxaWIml8zjCg/TF+p1rxhbHIfckTgqkbg8h/B+sf4mYXFFPLiAGL0LABnhDmcLHdsgohu37ne7Diy6IdJmyj7tX/6G58qkSNxkKCs5RydYNTxWNPgPjiLu8wZnQbuFGe1+IWHdpIRzeB+tP4gV1gQDKRMlLZ+2uuAlKBY36ihUXt8gNdeRZ59qvw1Uz+Xefx0IcYco+D4JIjg6+YxspFk6xnDX0QruJ3NYK6V0RTQ9Fm5t8ryGUyJ+UmH8WjbwhSdmkwUhReD9QpepU8WNtaWZ+yrttMu19SY00v2ZMfmcAwGKTVs+6w==');
INSERT INTO "records" VALUES('RestApi','gone',7,'');
CREATE INDEX records_by_revision ON records (revision);
COMMIT;
