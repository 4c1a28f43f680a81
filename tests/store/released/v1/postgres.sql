CREATE TABLE public.alerts (
    kind text NOT NULL,
    subject text NOT NULL,
    text text NOT NULL,
    group_name text,
    target text,
    since double precision NOT NULL
);
CREATE TABLE public.arrivals (
    fingerprint text NOT NULL,
    dead_lettered boolean NOT NULL,
    id text NOT NULL
);
CREATE TABLE public.calls (
    job bigint NOT NULL,
    number integer NOT NULL,
    sent_at double precision NOT NULL,
    answered_at double precision NOT NULL,
    outcome text NOT NULL,
    status integer,
    cause text,
    runner text,
    truncated boolean DEFAULT false NOT NULL,
    body bytea
);
CREATE TABLE public.dead_letter_marks (
    target text NOT NULL,
    dead bigint NOT NULL,
    grew_at double precision NOT NULL
);
CREATE TABLE public.firings (
    schedule text NOT NULL,
    number bigint NOT NULL,
    due double precision NOT NULL,
    reason text NOT NULL,
    state text NOT NULL,
    cause text,
    instants bigint NOT NULL,
    started_at double precision,
    finished_at double precision,
    passed integer NOT NULL,
    waits_for text,
    job_id text,
    target text,
    seen_end double precision,
    retries integer NOT NULL,
    retry_at double precision,
    watched boolean NOT NULL
);
CREATE TABLE public.group_tasks (
    name text NOT NULL,
    group_name text,
    settings text NOT NULL
);
CREATE TABLE public.heartbeats (
    name text NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE public.jobs (
    seq bigint NOT NULL,
    queue_id bigint NOT NULL,
    id text NOT NULL,
    target text NOT NULL,
    revision integer DEFAULT 0 NOT NULL,
    digest text NOT NULL,
    origin text NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    cost double precision DEFAULT 1 NOT NULL,
    tokens double precision DEFAULT 1 NOT NULL,
    created_at double precision NOT NULL,
    run_at double precision,
    chain text,
    due text,
    pruned boolean DEFAULT false NOT NULL,
    state text NOT NULL,
    idempotency_key text NOT NULL,
    place double precision NOT NULL,
    wake_at double precision,
    behind boolean DEFAULT false NOT NULL,
    deadline_at double precision,
    token text,
    lease_until double precision,
    permit text,
    runner text,
    attempts integer DEFAULT 0 NOT NULL,
    calls integer DEFAULT 0 NOT NULL,
    faults integer DEFAULT 0 NOT NULL,
    lapses integer DEFAULT 0 NOT NULL,
    uncertain boolean DEFAULT false NOT NULL,
    cancelling boolean DEFAULT false NOT NULL,
    status integer,
    cause text,
    detail text,
    callback_due boolean,
    finished_at double precision,
    payload bytea
);
CREATE SEQUENCE public.jobs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_seq_seq OWNED BY public.jobs.seq;
CREATE TABLE public.lanes (
    name text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    held boolean DEFAULT false NOT NULL,
    limits text,
    policy text,
    pace text,
    activity text
);
CREATE TABLE public.paceline_schema (
    version integer NOT NULL,
    oldest_reader integer NOT NULL
);
CREATE TABLE public.parked_messages (
    id text NOT NULL,
    needs text NOT NULL,
    reason text NOT NULL,
    parked_at double precision NOT NULL,
    attributes text NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.queues (
    id bigint NOT NULL,
    lane text NOT NULL,
    target text NOT NULL,
    run text NOT NULL,
    private boolean DEFAULT false NOT NULL,
    due_at double precision,
    timer_at double precision,
    waiting bigint DEFAULT 0 NOT NULL,
    running bigint DEFAULT 0 NOT NULL,
    succeeded bigint DEFAULT 0 NOT NULL,
    dead bigint DEFAULT 0 NOT NULL,
    cancelled bigint DEFAULT 0 NOT NULL,
    rejected_calls bigint DEFAULT 0 NOT NULL
);
CREATE SEQUENCE public.queues_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.queues_id_seq OWNED BY public.queues.id;
CREATE TABLE public.quotas (
    name text NOT NULL,
    ledger text
);
CREATE TABLE public.registry (
    id integer NOT NULL,
    version bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.run_rows (
    run text NOT NULL,
    "position" bigint NOT NULL,
    job bigint NOT NULL
);
CREATE TABLE public.runs (
    id text NOT NULL,
    number bigint NOT NULL,
    target text NOT NULL,
    source text NOT NULL,
    content_digest text NOT NULL,
    shape_digest text NOT NULL,
    total bigint NOT NULL,
    again boolean NOT NULL,
    columns json NOT NULL,
    tabular boolean NOT NULL,
    command text NOT NULL,
    private boolean DEFAULT false NOT NULL,
    cancelled boolean DEFAULT false NOT NULL,
    recorded bigint DEFAULT 0 NOT NULL,
    new bigint DEFAULT 0 NOT NULL,
    changed bigint DEFAULT 0 NOT NULL,
    carried bigint DEFAULT 0 NOT NULL,
    created_at double precision NOT NULL,
    seen_at double precision
);
CREATE TABLE public.schedule_file (
    id integer NOT NULL,
    digest text DEFAULT ''::text NOT NULL,
    loaded_at double precision DEFAULT 0 NOT NULL,
    seen_at double precision DEFAULT 0 NOT NULL
);
CREATE TABLE public.schedules (
    name text NOT NULL,
    owner text NOT NULL,
    definition text NOT NULL,
    target text NOT NULL,
    needs text NOT NULL,
    enabled boolean NOT NULL,
    removed_at double precision,
    paused boolean DEFAULT false NOT NULL,
    wake_at double precision,
    next_at double precision,
    last_due double precision,
    wanted_at double precision,
    succeeded_at double precision,
    failed_at double precision,
    outcome text,
    cause text,
    firings bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.tokens (
    name text NOT NULL,
    hash text NOT NULL,
    access text NOT NULL,
    created_at double precision NOT NULL
);
CREATE TABLE public.workers (
    group_name text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    slots integer NOT NULL,
    tasks text NOT NULL,
    version text NOT NULL,
    version_since double precision NOT NULL,
    manifest text,
    started_at double precision NOT NULL,
    seen_at double precision NOT NULL,
    lost_at double precision
);
ALTER TABLE ONLY public.jobs ALTER COLUMN seq SET DEFAULT nextval('public.jobs_seq_seq'::regclass);
ALTER TABLE ONLY public.queues ALTER COLUMN id SET DEFAULT nextval('public.queues_id_seq'::regclass);
INSERT INTO public.alerts VALUES ('lane_held', 'locked', 'The lane locked is held, and its jobs wait: the credentials are missing or rejected (HTTP 401).', NULL, 'locked', 1700010087.085997);
INSERT INTO public.alerts VALUES ('dead_letters', 'api', 'Dead letters are growing for api: 1 so far.', NULL, 'api', 1700010087.085997);
INSERT INTO public.alerts VALUES ('dead_letters', 'careful', 'Dead letters are growing for careful: 1 so far.', NULL, 'careful', 1700010087.085997);
INSERT INTO public.calls VALUES (1, 1, 1700002800, 1700002800.02, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (2, 1, 1700006400.1, 1700006400.12, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (3, 1, 1700006400.12, 1700006400.1399999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (4, 1, 1700010000.1, 1700010000.12, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (5, 1, 1700010000.12, 1700010000.1399999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (6, 1, 1700010000.1399999, 1700010000.1599998, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (7, 1, 1700010000.1599998, 1700010000.1799998, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (8, 1, 1700010000.1799998, 1700010000.1999998, 'throttled', 429, 'HTTP 429', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (8, 2, 1700010000.3009996, 1700010000.3209996, 'throttled', 429, 'HTTP 429', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (8, 3, 1700010000.4429994, 1700010000.4629993, 'throttled', 429, 'HTTP 429', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (8, 4, 1700010000.7269988, 1700010000.7469988, 'throttled', 429, 'HTTP 429', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (8, 5, 1700010001.1609998, 1700010001.1809998, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (9, 1, 1700010001.1809998, 1700010001.2009997, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (10, 1, 1700010001.2009997, 1700010001.2209997, 'throttled', 429, 'HTTP 429', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (10, 2, 1700010001.9654992, 1700010001.9854991, 'throttled', 429, 'HTTP 429', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (10, 3, 1700010002.1819997, 1700010002.2019997, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (11, 1, 1700010002.2019997, 1700010002.2219996, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (12, 1, 1700010003.2029996, 1700010003.2229996, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (13, 1, 1700010003.2229996, 1700010003.2429996, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (14, 1, 1700010004.2239995, 1700010004.2439995, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (15, 1, 1700010004.2439995, 1700010004.2639995, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (16, 1, 1700010005.2449994, 1700010005.2649994, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (17, 1, 1700010005.2649994, 1700010005.2849994, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (18, 1, 1700010006.2659993, 1700010006.2859993, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (19, 1, 1700010006.2859993, 1700010006.3059993, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (20, 1, 1700010007.2869992, 1700010007.3069992, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (21, 1, 1700010007.3069992, 1700010007.3269992, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (22, 1, 1700010008.3079991, 1700010008.327999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (23, 1, 1700010008.327999, 1700010008.347999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (24, 1, 1700010009.328999, 1700010009.348999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (25, 1, 1700010009.348999, 1700010009.368999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (26, 1, 1700010010.349999, 1700010010.369999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (27, 1, 1700010010.369999, 1700010010.389999, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (28, 1, 1700010011.3709989, 1700010011.3909988, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (29, 1, 1700010011.3909988, 1700010011.4109988, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (30, 1, 1700010012.3919988, 1700010012.4119987, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (31, 1, 1700010012.4119987, 1700010012.4319987, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (32, 1, 1700010013.4129987, 1700010013.4329987, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (33, 1, 1700010013.4329987, 1700010013.4529986, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (34, 1, 1700010014.4339986, 1700010014.4539986, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (35, 1, 1700010014.4539986, 1700010014.4739985, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (36, 1, 1700010015.4549985, 1700010015.4749985, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (37, 1, 1700010015.4749985, 1700010015.4949985, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (38, 1, 1700010016.4759984, 1700010016.4959984, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (39, 1, 1700010016.4959984, 1700010016.5159984, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (40, 1, 1700010017.4969983, 1700010017.5169983, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (41, 1, 1700010017.5169983, 1700010017.5369983, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (42, 1, 1700010018.5179982, 1700010018.5379982, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (43, 1, 1700010018.5379982, 1700010018.5579982, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (44, 1, 1700010019.5389981, 1700010019.558998, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (45, 1, 1700010019.558998, 1700010019.578998, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (56, 1, 1700010019.578998, 1700010019.598998, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (59, 1, 1700010019.598998, 1700010019.618998, 'fail', 401, 'HTTP 401', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (60, 1, 1700010020.619998, 1700010020.639998, 'fail', 401, 'HTTP 401', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (61, 1, 1700010022.6219978, 1700010022.6419978, 'fail', 401, 'HTTP 401', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (62, 1, 1700010026.6259975, 1700010026.6459975, 'fail', 401, 'HTTP 401', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (66, 1, 1700010026.6459975, 1700010026.6659975, 'success', 200, NULL, 'released', false, '\x7b22726f77223a307d');
INSERT INTO public.calls VALUES (67, 1, 1700010026.6659975, 1700010026.6859975, 'success', 200, NULL, 'released', false, '\x7b22726f77223a317d');
INSERT INTO public.calls VALUES (68, 1, 1700010026.6859975, 1700010026.7059975, 'success', 200, NULL, 'released', false, '\x7b22726f77223a327d');
INSERT INTO public.calls VALUES (70, 1, 1700010026.7059975, 1700010026.7259974, 'success', 200, NULL, 'released', false, '\x7b22726f77223a307d');
INSERT INTO public.calls VALUES (71, 1, 1700010026.7259974, 1700010026.7459974, 'success', 200, NULL, 'released', false, '\x7b22726f77223a317d');
INSERT INTO public.calls VALUES (72, 1, 1700010026.7459974, 1700010026.7659974, 'success', 200, NULL, 'released', false, '\x7b22726f77223a327d');
INSERT INTO public.calls VALUES (76, 1, 1700010026.7659974, 1700010026.7859974, 'success', 200, NULL, 'released', false, '\x7b227072696365223a312e31302c226e616d65223a225a6fc3ab227d');
INSERT INTO public.calls VALUES (77, 1, 1700010026.7859974, 1700010026.8059974, 'fail', 422, 'HTTP 422', 'released', false, '\x6e6f2073756368207465616d');
INSERT INTO public.calls VALUES (78, 1, 1700010026.8059974, 1700010026.8259974, 'retry', 500, 'HTTP 500', 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (81, 1, 1700010026.8259974, 1700010026.8459973, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (82, 1, 1700010026.8459973, 1700010086.8459973, 'lost', NULL, 'may have run; held for you to decide', 'released', false, NULL);
INSERT INTO public.calls VALUES (83, 1, 1700010086.8459973, 1700010086.8659973, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (84, 1, 1700010086.8659973, 1700010086.8859973, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (90, 1, 1700010086.8859973, 1700010086.9059973, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (91, 1, 1700010086.9059973, 1700010086.9259973, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (95, 1, 1700010086.9259973, 1700010086.9459972, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (96, 1, 1700010086.9459972, 1700010086.9659972, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (101, 1, 1700010086.9659972, 1700010086.9859972, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (116, 1, 1700010087.0259972, 1700010087.0459971, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (117, 1, 1700010087.0459971, 1700010087.0659971, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.calls VALUES (118, 1, 1700010087.0659971, 1700010087.085997, 'success', 200, NULL, 'released', false, '\x7b7d');
INSERT INTO public.dead_letter_marks VALUES ('api', 1, 1700010087.085997);
INSERT INTO public.dead_letter_marks VALUES ('careful', 1, 1700010087.085997);
INSERT INTO public.firings VALUES ('fetch', 1, 1700006400, 'dependency', 'succeeded', NULL, 1, 1700006400.1, 1700006400.12, 0, NULL, 'fetch@2023-11-15T00:00:00Z~1', 'report', 1700006400.12, 0, NULL, false);
INSERT INTO public.firings VALUES ('report', 1, 1700006400, 'due', 'succeeded', NULL, 1, 1700006400.1, 1700006400.1399999, 1, NULL, 'report@2023-11-15T00:00:00Z', 'report', 1700006400.1399999, 0, NULL, false);
INSERT INTO public.firings VALUES ('fetch', 2, 1700010000, 'dependency', 'succeeded', NULL, 1, 1700010000.1, 1700010000.12, 0, NULL, 'fetch@2023-11-15T01:00:00Z~2', 'report', 1700010000.12, 0, NULL, false);
INSERT INTO public.firings VALUES ('report', 2, 1700010000, 'due', 'succeeded', NULL, 1, 1700010000.1, 1700010000.1399999, 1, NULL, 'report@2023-11-15T01:00:00Z', 'report', 1700010000.1399999, 0, NULL, false);
INSERT INTO public.group_tasks VALUES ('invoice', 'billing', '{"limits":["2/hour"]}');
INSERT INTO public.jobs VALUES (1, 1, 'pruned', 'api', 0, 'db1e0a2692a56cb5d4d5af4b', 'named', 0, 1, 4, 1700002800, NULL, NULL, NULL, false, 'succeeded', 'ff11ff3d-7cf6-4fb8-acc4-e1e8538344e0', 1700002800, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, true, 1700002800.02, '\x7b226964223a20227072756e6564227d');
INSERT INTO public.jobs VALUES (2, 2, 'fetch@2023-11-15T00:00:00Z~1', 'report', 0, 'ce0879518047b8f9ff70b737', 'generated', 0, 1, 4, 1700006400.1, NULL, NULL, '2023-11-15T01:00:00+01:00', false, 'succeeded', 'fd8245e0-236e-48e4-a719-5c9ce9b9f5ea', 1700006400.1, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700006400.12, '\x7b2274657874223a226665746368227d');
INSERT INTO public.jobs VALUES (3, 2, 'report@2023-11-15T00:00:00Z', 'report', 0, '54cd53347839db213de6618a', 'generated', 0, 1, 4, 1700006400.12, NULL, NULL, '2023-11-15T01:00:00+01:00', false, 'succeeded', '93aee83e-b412-4ff8-a598-4de9bf31d4d2', 1700006400.12, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700006400.1399999, '\x7b2274657874223a227265616479227d');
INSERT INTO public.jobs VALUES (4, 2, 'fetch@2023-11-15T01:00:00Z~2', 'report', 0, 'ce0879518047b8f9ff70b737', 'generated', 0, 1, 4, 1700010000.1, NULL, NULL, '2023-11-15T02:00:00+01:00', false, 'succeeded', '9d8313d8-e152-484a-a404-658e82d3cf75', 1700010000.1, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010000.12, '\x7b2274657874223a226665746368227d');
INSERT INTO public.jobs VALUES (5, 2, 'report@2023-11-15T01:00:00Z', 'report', 0, '54cd53347839db213de6618a', 'generated', 0, 1, 4, 1700010000.12, NULL, NULL, '2023-11-15T02:00:00+01:00', false, 'succeeded', '7e624fcb-cf70-4e8b-a26c-1e53de06c847', 1700010000.12, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010000.1399999, '\x7b2274657874223a227265616479227d');
INSERT INTO public.jobs VALUES (6, 3, 'learned-0', 'learned', 0, 'b042b3314c4cc8ee19e178df', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '2ec4b58c-0774-439f-aed2-8312ad5ee4fa', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010000.1599998, '\x7b226964223a20226c6561726e65642d30227d');
INSERT INTO public.jobs VALUES (7, 3, 'learned-1', 'learned', 0, '4da8aa75630c7493a98d5d34', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '75ece312-c7dd-4510-a2ac-652943956774', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010000.1799998, '\x7b226964223a20226c6561726e65642d31227d');
INSERT INTO public.jobs VALUES (8, 3, 'learned-2', 'learned', 0, 'a0747738bbdf355ab1c3e4bd', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '92445461-d10b-4611-a70d-12861a2228a8', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 5, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010001.1809998, '\x7b226964223a20226c6561726e65642d32227d');
INSERT INTO public.jobs VALUES (9, 3, 'learned-3', 'learned', 0, 'fa10f059af935ec06190d598', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '25942472-9656-4951-a585-7da8661908a2', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010001.2009997, '\x7b226964223a20226c6561726e65642d33227d');
INSERT INTO public.jobs VALUES (10, 3, 'learned-4', 'learned', 0, 'b6ff0e1e447641aecfe8df63', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'd2ee7b7d-1466-4b63-a31d-da779e3c6047', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 3, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010002.2019997, '\x7b226964223a20226c6561726e65642d34227d');
INSERT INTO public.jobs VALUES (11, 3, 'learned-5', 'learned', 0, 'ba93c01c3673d39f853d9248', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'b3e6008c-1fb1-4637-a9c8-cc6eef4ab6b9', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010002.2219996, '\x7b226964223a20226c6561726e65642d35227d');
INSERT INTO public.jobs VALUES (12, 3, 'learned-6', 'learned', 0, 'babbeaa36c383f0aa46d304e', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '53eccae2-cdcd-403f-a77b-87858021a7ab', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010003.2229996, '\x7b226964223a20226c6561726e65642d36227d');
INSERT INTO public.jobs VALUES (13, 3, 'learned-7', 'learned', 0, '18245d7a9aad1a1e70e7741c', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '60db0b0b-2c80-4b8a-a5cc-29433bac0918', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010003.2429996, '\x7b226964223a20226c6561726e65642d37227d');
INSERT INTO public.jobs VALUES (14, 3, 'learned-8', 'learned', 0, 'c758bd1d62b41b2474a26733', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'd90d1f85-17a6-4b1d-a84f-3a28ab7f9b81', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010004.2439995, '\x7b226964223a20226c6561726e65642d38227d');
INSERT INTO public.jobs VALUES (15, 3, 'learned-9', 'learned', 0, '9d56d09e0881980329464919', 'named', 0, 1, 4.75, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'ac34e631-e781-44d7-a0cf-a41c9d61978b', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010004.2639995, '\x7b226964223a20226c6561726e65642d39227d');
INSERT INTO public.jobs VALUES (16, 3, 'learned-10', 'learned', 0, 'd8e5d8e00ee166edf1c52ac8', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '171e22d9-cafc-4bc6-a703-6876ad6d587a', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010005.2649994, '\x7b226964223a20226c6561726e65642d3130227d');
INSERT INTO public.jobs VALUES (17, 3, 'learned-11', 'learned', 0, '48f25208a2cf8d2cf0d40fcf', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '5f0210b7-d628-457b-aa1e-dc28a84248d8', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010005.2849994, '\x7b226964223a20226c6561726e65642d3131227d');
INSERT INTO public.jobs VALUES (18, 3, 'learned-12', 'learned', 0, 'fde4fb999dcb05dad087d343', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '5e01e0fc-b9c5-4283-a834-e05d8cec5a3b', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010006.2859993, '\x7b226964223a20226c6561726e65642d3132227d');
INSERT INTO public.jobs VALUES (19, 3, 'learned-13', 'learned', 0, '7b7d9b661b9fb5fc89a2684d', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '1b8253a3-a9cb-4386-a27d-2f408bec2675', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010006.3059993, '\x7b226964223a20226c6561726e65642d3133227d');
INSERT INTO public.jobs VALUES (46, 3, 'learned-40', 'learned', 0, 'bf1b7637d34fe9eab3367f41', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', '8ce4061e-6cda-42d1-a247-a28de67b201d', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3430227d');
INSERT INTO public.jobs VALUES (47, 3, 'learned-41', 'learned', 0, '4d9fe6dd67d666e5fb7797e6', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', '74060410-c3e2-4735-ad1a-27079dbd7f75', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3431227d');
INSERT INTO public.jobs VALUES (48, 3, 'learned-42', 'learned', 0, 'da1e6568834e61564579216e', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', '3063f711-7f5b-4293-abf6-2a94522e5c4c', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3432227d');
INSERT INTO public.jobs VALUES (49, 3, 'learned-43', 'learned', 0, '45fc5bf308ea62a53f06739f', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', 'e15a5bf1-7f26-4e92-a848-6a9c12b0dec6', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3433227d');
INSERT INTO public.jobs VALUES (50, 3, 'learned-44', 'learned', 0, 'c4ebb277c6407e8f1aca317e', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', '40921a78-b3c5-4fac-a85f-f14880ed4c52', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3434227d');
INSERT INTO public.jobs VALUES (51, 3, 'learned-45', 'learned', 0, 'a919246e57e4b5205e5d81f3', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', 'af59eb50-c913-401f-a3e3-3b305abbae26', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3435227d');
INSERT INTO public.jobs VALUES (21, 3, 'learned-15', 'learned', 0, '0fa71017dddf918c4074562a', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '710362bd-c23e-4303-ad9e-78b5911b04fd', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010007.3269992, '\x7b226964223a20226c6561726e65642d3135227d');
INSERT INTO public.jobs VALUES (23, 3, 'learned-17', 'learned', 0, 'dba363892e0651e15f7ee0d9', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '157e6937-1df9-4514-a846-12868d7020c5', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010008.347999, '\x7b226964223a20226c6561726e65642d3137227d');
INSERT INTO public.jobs VALUES (24, 3, 'learned-18', 'learned', 0, '8445127a965ae070e0a8cbfe', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '69109398-7485-47a5-a9d3-0618e8394023', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010009.348999, '\x7b226964223a20226c6561726e65642d3138227d');
INSERT INTO public.jobs VALUES (25, 3, 'learned-19', 'learned', 0, '2067ac54b5ee5fbe70ccc04e', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '45b3a206-b904-4476-ad8b-c031e3e6f81f', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010009.368999, '\x7b226964223a20226c6561726e65642d3139227d');
INSERT INTO public.jobs VALUES (26, 3, 'learned-20', 'learned', 0, '85b6564d3566409b04bafc9c', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '77c1ae07-82e9-4484-afea-d39fc31f75ce', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010010.369999, '\x7b226964223a20226c6561726e65642d3230227d');
INSERT INTO public.jobs VALUES (27, 3, 'learned-21', 'learned', 0, '3972769a0335f557109cfb48', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '3c2d2d23-cec6-4bf7-a93d-effd9646ff13', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010010.389999, '\x7b226964223a20226c6561726e65642d3231227d');
INSERT INTO public.jobs VALUES (28, 3, 'learned-22', 'learned', 0, 'a9d866ec7d880655a83793aa', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '5df2e3a4-0c32-424e-a5a2-9e7b2defb4d2', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010011.3909988, '\x7b226964223a20226c6561726e65642d3232227d');
INSERT INTO public.jobs VALUES (29, 3, 'learned-23', 'learned', 0, 'fc5fd7998606261bb07d1d8b', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'fdbdd333-a22f-4979-ab60-e96a90021d6d', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010011.4109988, '\x7b226964223a20226c6561726e65642d3233227d');
INSERT INTO public.jobs VALUES (30, 3, 'learned-24', 'learned', 0, '92500555cd438defe481eb9c', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'd609c8d3-974b-4563-a58e-009ebacda040', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010012.4119987, '\x7b226964223a20226c6561726e65642d3234227d');
INSERT INTO public.jobs VALUES (31, 3, 'learned-25', 'learned', 0, '5731429ee9e7b69ece8e44be', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'ad426552-2d3f-4135-a6a1-b37dcc7f17fd', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010012.4319987, '\x7b226964223a20226c6561726e65642d3235227d');
INSERT INTO public.jobs VALUES (32, 3, 'learned-26', 'learned', 0, '0d5bc0ecf42dc22bb5f70665', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '029d75cb-184c-4ea1-abf5-aa27e0a348b2', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010013.4329987, '\x7b226964223a20226c6561726e65642d3236227d');
INSERT INTO public.jobs VALUES (34, 3, 'learned-28', 'learned', 0, 'e91eac5dbbf7606ea6c7fa24', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'bcd5b057-ed54-4f2e-adfc-64275a0c4037', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010014.4539986, '\x7b226964223a20226c6561726e65642d3238227d');
INSERT INTO public.jobs VALUES (35, 3, 'learned-29', 'learned', 0, '8ddcb8c159def9a2cc4fd746', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '312e248f-9f4a-44bb-a668-8f435013e89d', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010014.4739985, '\x7b226964223a20226c6561726e65642d3239227d');
INSERT INTO public.jobs VALUES (36, 3, 'learned-30', 'learned', 0, 'e6964f49541fe31a872f14bd', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'd17003c7-122d-43a8-ab3a-f6f58791dc22', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010015.4749985, '\x7b226964223a20226c6561726e65642d3330227d');
INSERT INTO public.jobs VALUES (37, 3, 'learned-31', 'learned', 0, 'abac3e6467f99cb0e0515027', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '359238d1-80b9-42f5-a7d0-aaf8641049b1', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010015.4949985, '\x7b226964223a20226c6561726e65642d3331227d');
INSERT INTO public.jobs VALUES (38, 3, 'learned-32', 'learned', 0, '119bca34f863e689260a2648', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '4acc6135-f76b-4b1c-aea8-a1bb07becd24', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010016.4959984, '\x7b226964223a20226c6561726e65642d3332227d');
INSERT INTO public.jobs VALUES (39, 3, 'learned-33', 'learned', 0, '885fb45bc6bc8f1cfb674375', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '6913368e-7c87-40a2-acfa-89834cf7e8de', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010016.5159984, '\x7b226964223a20226c6561726e65642d3333227d');
INSERT INTO public.jobs VALUES (40, 3, 'learned-34', 'learned', 0, 'e4904f9310f33d47d47e0ea5', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '2212a4eb-433d-4f30-a978-989ea3771901', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010017.5169983, '\x7b226964223a20226c6561726e65642d3334227d');
INSERT INTO public.jobs VALUES (41, 3, 'learned-35', 'learned', 0, '0d6c5127d9c9bb3dec040e9f', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '0151d30f-57c8-4ff2-ad73-8da1b66d6a5a', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010017.5369983, '\x7b226964223a20226c6561726e65642d3335227d');
INSERT INTO public.jobs VALUES (42, 3, 'learned-36', 'learned', 0, '894b038bd018303a470633e7', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '6132bf33-2cb5-4416-a906-ea81d2a12c46', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010018.5379982, '\x7b226964223a20226c6561726e65642d3336227d');
INSERT INTO public.jobs VALUES (43, 3, 'learned-37', 'learned', 0, 'b89092aeb736198d9fff8577', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '97537303-1352-45fb-ad0f-475937276e4a', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010018.5579982, '\x7b226964223a20226c6561726e65642d3337227d');
INSERT INTO public.jobs VALUES (45, 3, 'learned-39', 'learned', 0, 'c5eb8eddea3a1fe2faea0a00', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', 'c9fecd93-11b0-4e93-a0d4-1fbab2b3671b', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010019.578998, '\x7b226964223a20226c6561726e65642d3339227d');
INSERT INTO public.jobs VALUES (52, 3, 'learned-46', 'learned', 0, 'f5b95a89a961623685a89834', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', '06af4693-9a5a-4fe3-a045-78e148406d76', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3436227d');
INSERT INTO public.jobs VALUES (53, 3, 'learned-47', 'learned', 0, '2dc32f6a2ff4d9f8a8680de0', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', 'd3068d0f-fa39-4a12-a9cb-729eecff1b5d', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3437227d');
INSERT INTO public.jobs VALUES (54, 3, 'learned-48', 'learned', 0, 'd75bdbce4d8507af5271e8b8', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', 'ff1c5e25-8c31-4f36-a97a-630dfb28da84', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3438227d');
INSERT INTO public.jobs VALUES (55, 3, 'learned-49', 'learned', 0, 'c4b64528fedae395606f2a14', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'waiting', 'aa4e28dc-6a44-4932-a9d7-f5a04511c46a', 1700010000.1399999, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6561726e65642d3439227d');
INSERT INTO public.jobs VALUES (20, 3, 'learned-14', 'learned', 0, 'aed596bbf7504a0e88bb011d', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '1636e43d-1cbb-470f-a3be-3c77ad5703fb', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010007.3069992, '\x7b226964223a20226c6561726e65642d3134227d');
INSERT INTO public.jobs VALUES (22, 3, 'learned-16', 'learned', 0, 'c060aa81fc26bd3a9ffa5ce7', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '083181fd-57c4-4771-a26a-25830ff1b77d', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010008.327999, '\x7b226964223a20226c6561726e65642d3136227d');
INSERT INTO public.jobs VALUES (33, 3, 'learned-27', 'learned', 0, 'c77d7526470dbbfa322c50a0', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '31495618-3fa0-4ea4-aaaf-4995905fcc2b', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010013.4529986, '\x7b226964223a20226c6561726e65642d3237227d');
INSERT INTO public.jobs VALUES (44, 3, 'learned-38', 'learned', 0, '39d694bbdbe99e5550785b36', 'named', 0, 1, 5, 1700010000.1399999, NULL, NULL, NULL, false, 'succeeded', '763623fc-777c-48ac-ae8c-23753062314f', 1700010000.1399999, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010019.558998, '\x7b226964223a20226c6561726e65642d3338227d');
INSERT INTO public.jobs VALUES (57, 4, 'reported-1', 'reported', 0, '0641ef92d305776e49fe4200', 'named', 0, 1, 5, 1700010019.578998, NULL, NULL, NULL, false, 'waiting', 'faaf2905-cc0b-4f27-ae8e-42a1ab33df60', 1700010019.578998, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20227265706f727465642d31227d');
INSERT INTO public.jobs VALUES (58, 4, 'reported-2', 'reported', 0, 'fd1c07c69b71d599958a8e61', 'named', 0, 1, 5, 1700010019.578998, NULL, NULL, NULL, false, 'waiting', 'a99942e9-42e8-4339-a901-74f7f2fb1f3c', 1700010019.578998, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20227265706f727465642d32227d');
INSERT INTO public.jobs VALUES (56, 4, 'reported-0', 'reported', 0, '5dd3e7b9bdfc0725a1999e22', 'named', 0, 1, 5, 1700010019.578998, NULL, NULL, NULL, false, 'succeeded', 'c3cafd0f-b81c-4842-af63-0a4a6fd79580', 1700010019.578998, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010019.598998, '\x7b226964223a20227265706f727465642d30227d');
INSERT INTO public.jobs VALUES (63, 5, 'locked-4', 'locked', 0, 'ef7f5433a850c3d7d450fa9e', 'named', 0, 1, 4.5, 1700010019.598998, NULL, NULL, NULL, false, 'waiting', '996ec985-44ed-4dd9-aa0a-1017f0e9acb4', 1700010019.598998, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226c6f636b65642d34227d');
INSERT INTO public.jobs VALUES (59, 5, 'locked-0', 'locked', 0, '60b79db28d4ac61b41854575', 'named', 0, 1, 4.5, 1700010019.598998, NULL, NULL, NULL, false, 'waiting', '6f17d611-3092-496b-a714-11681a6d04d5', 1700010019.618998, 0, false, NULL, NULL, NULL, NULL, 'released', 0, 1, 1, 0, false, false, 401, 'HTTP 401', NULL, NULL, NULL, '\x7b226964223a20226c6f636b65642d30227d');
INSERT INTO public.jobs VALUES (60, 5, 'locked-1', 'locked', 0, '9553d26c93f20c5ec0cf618f', 'named', 0, 1, 4.5, 1700010019.598998, NULL, NULL, NULL, false, 'waiting', '7f0742a6-9d3d-41be-a235-0956a3848ea8', 1700010020.639998, 0, false, NULL, NULL, NULL, NULL, 'released', 0, 1, 1, 0, false, false, 401, 'HTTP 401', NULL, NULL, NULL, '\x7b226964223a20226c6f636b65642d31227d');
INSERT INTO public.jobs VALUES (61, 5, 'locked-2', 'locked', 0, '2e551ed57aa5b3322452efb6', 'named', 0, 1, 4.5, 1700010019.598998, NULL, NULL, NULL, false, 'waiting', 'b8da40ae-a1ee-436b-ac0e-0a9cc6421177', 1700010022.6419978, 0, false, NULL, NULL, NULL, NULL, 'released', 0, 1, 1, 0, false, false, 401, 'HTTP 401', NULL, NULL, NULL, '\x7b226964223a20226c6f636b65642d32227d');
INSERT INTO public.jobs VALUES (62, 5, 'locked-3', 'locked', 0, '7829f83af79b0cf2fcf25e23', 'named', 0, 1, 4.5, 1700010019.598998, NULL, NULL, NULL, false, 'waiting', 'ebbdec88-536a-4f1c-a848-7ba8aff93226', 1700010026.6459975, 0, false, NULL, NULL, NULL, NULL, 'released', 0, 1, 1, 0, false, false, 401, 'HTTP 401', NULL, NULL, NULL, '\x7b226964223a20226c6f636b65642d33227d');
INSERT INTO public.jobs VALUES (64, 6, 'paused-0', 'paused', 0, '197ca77b86b9b9871ecb2bf2', 'named', 0, 1, 4.5, 1700010026.6459975, NULL, NULL, NULL, false, 'waiting', '9fc18c16-13c3-4ee7-a4ac-cd7157f0f11d', 1700010026.6459975, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20227061757365642d30227d');
INSERT INTO public.jobs VALUES (65, 6, 'paused-1', 'paused', 0, 'd6cca4f7edd6bff00f330e7b', 'named', 0, 1, 4.5, 1700010026.6459975, NULL, NULL, NULL, false, 'waiting', '3f94e1cc-850f-425c-aa3a-66d967421305', 1700010026.6459975, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20227061757365642d31227d');
INSERT INTO public.jobs VALUES (69, 7, '3f4b0ed674aaaf86c9d954de', 'users', 0, '746f2ed3233d150fe2f6f96d', 'file', 0, 1, 1.75, 1700010026.6459975, NULL, NULL, NULL, false, 'waiting', '85bbf0fe-a095-43de-aeb4-4c56f0a09fb4', 1700010026.6459975, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226e223a337d');
INSERT INTO public.jobs VALUES (66, 7, 'd6b942ed39431c43e19e5460', 'users', 0, '679e67dded133f9d577ed635', 'file', 0, 1, 1.75, 1700010026.6459975, NULL, NULL, NULL, false, 'succeeded', 'bdbbd017-e125-4cfb-ab24-c59d8950a609', 1700010026.6459975, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010026.6659975, '\x7b226e223a307d');
INSERT INTO public.jobs VALUES (67, 7, 'eecd4ebdadd160ee56336b00', 'users', 0, '41428d2825cbcfa1122adf9d', 'file', 0, 1, 1.75, 1700010026.6459975, NULL, NULL, NULL, false, 'succeeded', '69d589b8-f465-4740-a45f-987102390dfa', 1700010026.6459975, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010026.6859975, '\x7b226e223a317d');
INSERT INTO public.jobs VALUES (68, 7, '9efca9ece423c1fc9ab3eb81', 'users', 0, '2207cf87ccd0eb3a4a47b98d', 'file', 0, 1, 1.75, 1700010026.6459975, NULL, NULL, NULL, false, 'succeeded', '4fcb647b-c5dd-42c0-acfd-c6708d18c2fc', 1700010026.6459975, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010026.7059975, '\x7b226e223a327d');
INSERT INTO public.jobs VALUES (73, 8, '57b03122895a3546d58131ad', 'orders', 0, '746f2ed3233d150fe2f6f96d', 'file', 0, 1, 1.75, 1700010026.7059975, NULL, NULL, NULL, false, 'waiting', 'f0814886-610b-43c9-aa40-9a16e00f181e', 1700010026.7059975, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226e223a337d');
INSERT INTO public.jobs VALUES (74, 8, 'fcdafdf031ec73f6d30e93f3', 'orders', 0, '95ebaec15f66f5379beed050', 'file', 0, 1, 1.75, 1700010026.7059975, NULL, NULL, NULL, false, 'waiting', '8d56c491-b081-49c0-a677-896a21be67b8', 1700010026.7059975, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226e223a347d');
INSERT INTO public.jobs VALUES (75, 8, '4db947bcf7b4bf8e3d32d670', 'orders', 0, '73ba4a84994521ba9e1a0d6f', 'file', 0, 1, 1.75, 1700010026.7059975, NULL, NULL, NULL, false, 'waiting', 'f6688282-8334-4ca7-a092-495b1917d06d', 1700010026.7059975, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226e223a357d');
INSERT INTO public.jobs VALUES (70, 8, '86eead6efdfce749bca64846', 'orders', 0, '679e67dded133f9d577ed635', 'file', 0, 1, 1.75, 1700010026.7059975, NULL, NULL, NULL, false, 'succeeded', 'c9cbc3ed-470c-4773-a03e-a5ebb264f91c', 1700010026.7059975, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010026.7259974, '\x7b226e223a307d');
INSERT INTO public.jobs VALUES (71, 8, '3f14d4714874f3d48b6d0c25', 'orders', 0, '41428d2825cbcfa1122adf9d', 'file', 0, 1, 1.75, 1700010026.7059975, NULL, NULL, NULL, false, 'succeeded', 'f0d1e240-71c6-4f76-a84b-f1b1e852df27', 1700010026.7059975, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010026.7459974, '\x7b226e223a317d');
INSERT INTO public.jobs VALUES (72, 8, '8ed4a40c2c3e20bda03b7ee4', 'orders', 0, '2207cf87ccd0eb3a4a47b98d', 'file', 0, 1, 1.75, 1700010026.7059975, NULL, NULL, NULL, false, 'succeeded', 'dee9b4cd-d42f-45a6-ab9d-40a0a78184a5', 1700010026.7059975, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010026.7659974, '\x7b226e223a327d');
INSERT INTO public.jobs VALUES (76, 1, 'succeeded', 'api', 0, '725ca235f853332b2a627ddb', 'named', 0, 1, 4.75, 1700010026.7659974, NULL, NULL, NULL, false, 'succeeded', '07ff3c1b-bafa-42d2-a829-76b6dc79eeda', 1700010026.7659974, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, true, 1700010026.7859974, '\x7b226964223a2022737563636565646564227d');
INSERT INTO public.jobs VALUES (77, 1, 'dead', 'api', 0, '243320abf19c3ceb80e6c6f3', 'named', 0, 1, 3.5, 1700010026.7659974, NULL, NULL, NULL, false, 'dead', 'c74c2b85-6acb-4cf5-a03c-ffa3bf1cbcbb', 1700010026.7659974, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 1, 0, false, false, 422, 'HTTP 422', NULL, true, 1700010026.8059974, '\x7b226964223a202264656164227d');
INSERT INTO public.jobs VALUES (80, 9, 'cancelled-early', '', 0, '', 'generated', 0, 1, 1, 1700010026.7659974, NULL, NULL, NULL, false, 'cancelled', 'f99519e8-b5cf-4b46-a7a7-cce9da9cb9f9', 1700010026.7659974, NULL, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, 1700010026.7659974, '\x6e756c6c');
INSERT INTO public.jobs VALUES (79, 1, 'cancelled', 'api', 0, '7ecc79c693921be375c173d7', 'named', 0, 1, 4.75, 1700010026.7659974, NULL, NULL, NULL, false, 'cancelled', '3d18b933-7242-48a1-a33f-21356ccd6e98', 1700010026.7659974, NULL, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, 1700010026.7659974, '\x7b226964223a202263616e63656c6c6564227d');
INSERT INTO public.jobs VALUES (78, 1, 'retrying', 'api', 0, '07e11e3ae21a25d784656b3b', 'named', 0, 1, 4.5, 1700010026.7659974, NULL, NULL, NULL, false, 'waiting', '2dbb6eab-0dad-4e9c-a287-d14e49bdf70b', 1700010026.7659974, 1700010626.8259974, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 1, 0, false, false, 500, 'HTTP 500', NULL, true, NULL, '\x7b226964223a20227265747279696e67227d');
INSERT INTO public.jobs VALUES (81, 1, 'after-the-failure', 'api', 0, '4d4a531e74186e7ffe4b5eef', 'named', 0, 1, 6.75, 1700010026.8259974, NULL, NULL, NULL, false, 'succeeded', '0d378d9a-cd0e-4c00-a92d-b9adaea143ae', 1700010026.8259974, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, true, 1700010026.8459973, '\x7b226964223a202261667465722d7468652d6661696c757265227d');
INSERT INTO public.jobs VALUES (82, 10, 'uncertain', 'careful', 0, '19d16071e142a1a7effb28cf', 'named', 0, 1, 4.75, 1700010026.8459973, NULL, NULL, NULL, false, 'dead', '33bfab6a-d836-43bd-a953-82b665ce903a', 1700010026.8459973, NULL, false, 1700614826.8459973, NULL, NULL, NULL, 'released', 0, 1, 0, 1, true, false, NULL, 'may have run; held for you to decide', 'the process that ran it stopped', NULL, 1700010086.8459973, '\x7b226964223a2022756e6365727461696e227d');
INSERT INTO public.jobs VALUES (86, 11, 'hourly-3', 'hourly', 0, '756faaf3591139e0bc1132ec', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '9ed52992-ff54-4431-a5fb-4cd779473236', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022686f75726c792d33227d');
INSERT INTO public.jobs VALUES (87, 11, 'hourly-4', 'hourly', 0, 'dfc4d473976c71c46d1105bf', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '9c3b0c2e-ca90-4f4a-a856-5a6f7501948f', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022686f75726c792d34227d');
INSERT INTO public.jobs VALUES (88, 11, 'hourly-5', 'hourly', 0, '305c3e6120f9ca6110f91349', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '9ed73402-57f9-4150-a1dd-6375557c6ef3', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022686f75726c792d35227d');
INSERT INTO public.jobs VALUES (89, 11, 'hourly-6', 'hourly', 0, 'a96e7166effb6ef90c3c3ceb', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '47e77558-3bd8-431a-aebf-29faa4de28ec', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022686f75726c792d36227d');
INSERT INTO public.jobs VALUES (92, 12, 'tuned-2', 'tuned', 0, '7adc8e766ab710414032d2c8', 'named', 0, 1, 4.25, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', 'be3b80a6-3110-4b15-ab0e-24d7a6ccd6b8', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202274756e65642d32227d');
INSERT INTO public.jobs VALUES (93, 12, 'tuned-3', 'tuned', 0, '44599a57247902571d3dbf68', 'named', 0, 1, 4.25, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', 'a274a61a-e6d5-4934-a135-d4659f8443f4', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202274756e65642d33227d');
INSERT INTO public.jobs VALUES (94, 12, 'tuned-4', 'tuned', 0, '8b0e6d69d27a53d5a979d023', 'named', 0, 1, 4.25, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '804ee7cc-effe-4dfb-aa2a-204a06aaceb5', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202274756e65642d34227d');
INSERT INTO public.jobs VALUES (97, 13, 'shop-a-2', 'shops', 0, '5a7e997e8c841852d93b856f', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', 'ee67d914-4846-4423-abee-29ee0b670df2', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d612d32227d');
INSERT INTO public.jobs VALUES (98, 13, 'shop-a-3', 'shops', 0, '01ad6fb7da5aac43862bdc75', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '8c5e8dda-a4ed-4926-aa24-39f0693fc036', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d612d33227d');
INSERT INTO public.jobs VALUES (99, 13, 'shop-a-4', 'shops', 0, '49b968898193a0355dde9acb', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '86c7a763-9b76-46a0-ae5e-e6b65c244394', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d612d34227d');
INSERT INTO public.jobs VALUES (100, 13, 'shop-a-5', 'shops', 0, 'd99270c93cb6fd1f30b94a78', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '42df2a4e-bc24-46ee-ad7d-02d501b5fd30', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d612d35227d');
INSERT INTO public.jobs VALUES (83, 11, 'hourly-0', 'hourly', 0, 'bb037d212a355915621eddea', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'succeeded', '5414cf4a-f67d-4759-a87a-ed91357d375f', 1700010086.8459973, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010086.8659973, '\x7b226964223a2022686f75726c792d30227d');
INSERT INTO public.jobs VALUES (84, 11, 'hourly-1', 'hourly', 0, 'f88835584693cee4a1f080a1', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'succeeded', '3dcac261-301a-4a36-a370-ead7dd8263a6', 1700010086.8459973, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010086.8859973, '\x7b226964223a2022686f75726c792d31227d');
INSERT INTO public.jobs VALUES (90, 12, 'tuned-0', 'tuned', 0, '9ad1d17dea04748f0a42a061', 'named', 0, 1, 4.25, 1700010086.8459973, NULL, NULL, NULL, false, 'succeeded', '4ffb3d75-7ef5-48e0-ac30-be8f5d9eb78a', 1700010086.8459973, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010086.9059973, '\x7b226964223a202274756e65642d30227d');
INSERT INTO public.jobs VALUES (91, 12, 'tuned-1', 'tuned', 0, '3b99940fc6a59bd10cff326a', 'named', 0, 1, 4.25, 1700010086.8459973, NULL, NULL, NULL, false, 'succeeded', 'e0b805cd-fac4-481c-ad29-d2266d2ea264', 1700010086.8459973, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010086.9259973, '\x7b226964223a202274756e65642d31227d');
INSERT INTO public.jobs VALUES (95, 13, 'shop-a-0', 'shops', 0, '15731c1942b3fe6abdea7525', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'succeeded', 'c1b39bda-dad6-487c-a076-e1df0595c7d6', 1700010086.8459973, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010086.9459972, '\x7b226964223a202273686f702d612d30227d');
INSERT INTO public.jobs VALUES (96, 13, 'shop-a-1', 'shops', 0, 'c68fbd39d5d216d19f86ef17', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'succeeded', '0e3e8f2e-80b3-415c-aba9-c4a9654dd0f2', 1700010086.8459973, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010086.9659972, '\x7b226964223a202273686f702d612d31227d');
INSERT INTO public.jobs VALUES (101, 14, 'shop-b-0', 'shops', 0, '545e6d0a734435781dddf894', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'succeeded', 'b216d60d-ca08-46e1-a8c5-11f5d998c325', 1700010086.8459973, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010086.9859972, '\x7b226964223a202273686f702d622d30227d');
INSERT INTO public.jobs VALUES (85, 11, 'hourly-2', 'hourly', 0, '494e00eafad40ff5eef4e004', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'running', '7c57bb7e-4179-49bd-af6a-412115ca6c7d', 1700010086.8459973, NULL, false, NULL, 'ecafdf031340887d', 1700010097.085997, '[1700010087.085997,[1.0,4.5],3,1,13.5,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022686f75726c792d32227d');
INSERT INTO public.jobs VALUES (103, 14, 'shop-b-2', 'shops', 0, '5956414475713795ca6e599d', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '22f0b438-98d3-46b4-a842-59a5000e85e3', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d622d32227d');
INSERT INTO public.jobs VALUES (104, 14, 'shop-b-3', 'shops', 0, '3eebf6e02affb80f8e825bae', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '89be5d60-2bb0-4a7c-ad2d-f1def7311974', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d622d33227d');
INSERT INTO public.jobs VALUES (105, 14, 'shop-b-4', 'shops', 0, 'c956eaacab8f4d49d5831ae6', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '0303fe4a-a195-4022-aebc-528c3cec31be', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d622d34227d');
INSERT INTO public.jobs VALUES (106, 14, 'shop-b-5', 'shops', 0, '54aab387d609b9d2f2db5b5a', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'waiting', '8a39d300-2660-48ea-a2d7-c01d3ac6c4e9', 1700010086.8459973, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d622d35227d');
INSERT INTO public.jobs VALUES (108, 15, 'invoice-1', 'invoice', 0, '6771695ff53f7808efd237f5', 'named', 0, 1, 4.75, 1700010086.9859972, NULL, NULL, NULL, false, 'waiting', '553404e2-7b53-4d1c-a6bb-3bb0286a292d', 1700010086.9859972, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022696e766f6963652d31227d');
INSERT INTO public.jobs VALUES (109, 15, 'invoice-2', 'invoice', 0, '8533bc04445e1b708d7e45ad', 'named', 0, 1, 4.75, 1700010086.9859972, NULL, NULL, NULL, false, 'waiting', '42c9861e-50b7-4dda-a24b-c0c1a7bc5ede', 1700010086.9859972, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022696e766f6963652d32227d');
INSERT INTO public.jobs VALUES (110, 15, 'invoice-3', 'invoice', 0, 'd46d92c70a7545faeb44cb6c', 'named', 0, 1, 4.75, 1700010086.9859972, NULL, NULL, NULL, false, 'waiting', 'f7a384eb-d656-41e0-a319-a76b1f30dd93', 1700010086.9859972, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022696e766f6963652d33227d');
INSERT INTO public.jobs VALUES (107, 15, 'invoice-0', 'invoice', 0, 'cdb4928397706e5dc7b5b892', 'named', 0, 1, 4.75, 1700010086.9859972, NULL, NULL, NULL, false, 'running', 'c51c23ae-3d97-4ff2-a414-5dd1132861c1', 1700010086.9859972, NULL, false, NULL, 'e24777c31443a006', 1700010096.9859972, '[1700010086.9859972,[1.0,4.75],1,1,4.75,true]', 'old-worker', 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a2022696e766f6963652d30227d');
INSERT INTO public.jobs VALUES (111, 1, 'reported-late', 'api', 0, '98ce7b4286f043207d80561a', 'named', 0, 1, 5.75, 1700010086.9859972, NULL, NULL, NULL, false, 'running', '149e562a-0ef3-4370-a722-cacb68bafb23', 1700010086.9859972, NULL, false, NULL, 'a1f6aa172d898f77', 1700010096.9859972, '[1700010086.9859972,[1.0,5.75],6,1,29.25,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a20227265706f727465642d6c617465227d');
INSERT INTO public.jobs VALUES (112, 16, 'throttled-late', 'api', 0, '4dfc0de55d2ae72af0cd0764', 'named', 0, 1, 6, 1700010087.0059972, NULL, NULL, NULL, false, 'running', 'd235e8fd-f8e2-4c71-af79-afde6c74206b', 1700010087.0059972, NULL, false, NULL, '21be9696cce26741', 1700010097.0059972, '[1700010087.0059972,[1.0,6.0],1,1,6.0,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a20227468726f74746c65642d6c617465227d');
INSERT INTO public.jobs VALUES (114, 1, 'ordered-1', 'api', 0, 'd5073c622b595a15278acf65', 'named', 0, 1, 4.75, 1700010087.0259972, NULL, 'a584bee3cb6f86a7590edbcc', NULL, false, 'waiting', '63bc986d-bcb9-4470-a0ad-58d866b4c65a', 1700010087.0259972, NULL, true, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a20226f7264657265642d31227d');
INSERT INTO public.jobs VALUES (115, 1, 'ordered-2', 'api', 0, 'b304c1826eb4c565fdb9d249', 'named', 0, 1, 4.75, 1700010087.0259972, NULL, 'a584bee3cb6f86a7590edbcc', NULL, false, 'waiting', '37c8f919-55b2-429a-a560-6d01bf96864e', 1700010087.0259972, NULL, true, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a20226f7264657265642d32227d');
INSERT INTO public.jobs VALUES (122, 17, 'narrow-6', 'narrow', 0, '453ea362d9919751711d6feb', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'waiting', '6f8421ad-33da-4461-a0d0-7b7f5453b639', 1700010087.0259972, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226e6172726f772d36227d');
INSERT INTO public.jobs VALUES (123, 17, 'narrow-7', 'narrow', 0, '67ea0e255b03fd61e9fb4e3f', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'waiting', '7a3020df-90a8-479a-a862-1b4b7fd3ffe2', 1700010087.0259972, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226e6172726f772d37227d');
INSERT INTO public.jobs VALUES (124, 17, 'narrow-8', 'narrow', 0, 'cc79b5f8436d8926fb9b1cc2', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'waiting', '4635eb3f-9887-4bac-afb3-ab44a4fb1712', 1700010087.0259972, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226e6172726f772d38227d');
INSERT INTO public.jobs VALUES (125, 17, 'narrow-9', 'narrow', 0, '1f4f1ec14acdba9cfd810492', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'waiting', '2d891bdf-cd91-48c9-a92d-ba07913128ba', 1700010087.0259972, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226e6172726f772d39227d');
INSERT INTO public.jobs VALUES (116, 17, 'narrow-0', 'narrow', 0, 'abde80005053838104b0e55e', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'succeeded', '7ad9d1ed-85aa-4146-ab5e-dc95c1adfd66', 1700010087.0259972, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010087.0459971, '\x7b226964223a20226e6172726f772d30227d');
INSERT INTO public.jobs VALUES (117, 17, 'narrow-1', 'narrow', 0, 'e1688bcdb09c51cd7b49204d', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'succeeded', '4991f8fb-bd76-478b-adf6-43c7bede79db', 1700010087.0259972, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010087.085997, '\x7b226964223a20226e6172726f772d31227d');
INSERT INTO public.jobs VALUES (118, 17, 'narrow-2', 'narrow', 0, '957ec19909053f42787e2fa4', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'succeeded', 'f4a376bd-886b-40f4-a49a-5dbf707b30ae', 1700010087.0259972, NULL, false, NULL, NULL, NULL, NULL, 'released', 1, 1, 0, 0, false, false, 200, NULL, NULL, NULL, 1700010087.085997, '\x7b226964223a20226e6172726f772d32227d');
INSERT INTO public.jobs VALUES (119, 17, 'narrow-3', 'narrow', 0, '55ea05f22872f30cc5d7b0ea', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'running', '74fb1110-0f53-48fd-a7a8-1a177495d58a', 1700010087.0259972, NULL, false, NULL, '430d656a8eec962e', 1700010097.085997, '[1700010087.085997,[1.0,4.5],4,1,18.0,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226e6172726f772d33227d');
INSERT INTO public.jobs VALUES (120, 17, 'narrow-4', 'narrow', 0, '592aa2563fb8dd9e9fa6bfd9', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'running', '8b45a032-f4be-4002-a0d9-7354ec812600', 1700010087.0259972, NULL, false, NULL, '430d656a8eec962e', 1700010097.085997, '[1700010087.085997,[1.0,4.5],5,2,22.5,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226e6172726f772d34227d');
INSERT INTO public.jobs VALUES (121, 17, 'narrow-5', 'narrow', 0, 'd3ce476d0b64bb00be39bff3', 'named', 0, 1, 4.5, 1700010087.0259972, NULL, NULL, NULL, false, 'running', 'd1841246-aca9-4294-ae74-fa92536c5f9d', 1700010087.0259972, NULL, false, NULL, '430d656a8eec962e', 1700010097.085997, '[1700010087.085997,[1.0,4.5],6,3,27.0,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a20226e6172726f772d35227d');
INSERT INTO public.jobs VALUES (113, 1, 'ordered-0', 'api', 0, '2614a4bbe9ce0bf48d032cf5', 'named', 0, 1, 4.75, 1700010087.0259972, NULL, 'a584bee3cb6f86a7590edbcc', NULL, false, 'running', '0f93074a-3feb-47eb-ac58-70890cd8f4b9', 1700010087.0259972, NULL, false, NULL, '7e082b9655f5f96d', 1700010097.085997, '[1700010087.085997,[1.0,4.75],7,2,34.0,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a20226f7264657265642d30227d');
INSERT INTO public.jobs VALUES (102, 14, 'shop-b-1', 'shops', 0, '7f190949d48e3b5a65689df4', 'named', 0, 1, 4.5, 1700010086.8459973, NULL, NULL, NULL, false, 'running', 'e0d19d88-b8f4-49e5-a7bb-66c0cf77997a', 1700010086.8459973, NULL, false, NULL, '7c833867aca60c52', 1700010097.085997, '[1700010087.085997,[1.0,4.5],2,1,9.0,true]', 'released', 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b226964223a202273686f702d622d31227d');
INSERT INTO public.jobs VALUES (126, 1, 'waiting', 'api', 0, 'afdf2b657aa05ca6088aecd0', 'named', 0, 1, 4.25, 1700010087.085997, NULL, NULL, NULL, false, 'waiting', '5a18351f-8ce8-43e9-a5a1-69a493fa766c', 1700010087.085997, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a202277616974696e67227d');
INSERT INTO public.jobs VALUES (127, 1, 'urgent', 'api', 0, '5f8c3b83445ac55062983736', 'named', 5, 1, 4, 1700010087.085997, NULL, NULL, NULL, false, 'waiting', 'a94963bd-ce75-42f0-aab8-c692b878d5dc', 1700010087.085997, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a2022757267656e74227d');
INSERT INTO public.jobs VALUES (128, 1, 'delayed', 'api', 0, '5bf8532937bbe92114c5f7a7', 'named', 0, 1, 4.25, 1700010087.085997, 1700013687.085997, NULL, NULL, false, 'waiting', 'd73ce8ec-7d82-4091-adbb-264c42f452f8', 1700013687.085997, 1700013687.085997, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a202264656c61796564227d');
INSERT INTO public.jobs VALUES (129, 1, 'overdue', 'api', 0, '723c878cd9a9182bcc58def6', 'named', 0, 1, 4.25, 1700010087.085997, 1700010107.085997, NULL, NULL, false, 'waiting', 'f8acca1d-11b6-4112-a994-2ae571429bcb', 1700010107.085997, 1700010107.085997, false, 1700010108.085997, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, true, NULL, '\x7b226964223a20226f766572647565227d');
INSERT INTO public.jobs VALUES (130, 18, 'alert-8f81f8e7c103a21e3d67f2ff-raised', 'told', 0, '8c3908d4d6a7e6c73f356211', 'generated', 0, 1, 46.75, 1700010087.085997, NULL, '68c4f717a026ce32f2790b84', NULL, false, 'waiting', '3bc2fbc0-a66c-49a5-a941-48b122333de1', 1700010087.085997, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b2274657874223a22546865206c616e65206c6f636b65642069732068656c642c20616e6420697473206a6f627320776169743a207468652063726564656e7469616c7320617265206d697373696e67206f722072656a656374656420284854545020343031292e222c226b696e64223a226c616e655f68656c64222c227375626a656374223a226c6f636b6564222c227374617465223a22726169736564222c2273696e6365223a313730303031303038372e3038353939377d');
INSERT INTO public.jobs VALUES (131, 18, 'alert-82ce6765cf712a6f1945005b-raised', 'told', 0, '3b394cba07b996b17b2ac955', 'generated', 0, 1, 33.75, 1700010087.085997, NULL, '0dd6c55edf09bac9d28fd23b', NULL, false, 'waiting', '12ce7875-b514-4d1b-a187-1b6a4105329f', 1700010087.085997, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b2274657874223a2244656164206c657474657273206172652067726f77696e6720666f72206170693a203120736f206661722e222c226b696e64223a22646561645f6c657474657273222c227375626a656374223a22617069222c227374617465223a22726169736564222c2273696e6365223a313730303031303038372e3038353939377d');
INSERT INTO public.jobs VALUES (132, 18, 'alert-ffad38a3c38f3b641cb2df8c-raised', 'told', 0, 'c87d57815971c563b091c6d3', 'generated', 0, 1, 35.75, 1700010087.085997, NULL, 'c28d34edbadb1eb689806781', NULL, false, 'waiting', '9ef110dc-0fc3-4c64-aac6-a0c893b2b9dc', 1700010087.085997, 0, false, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, false, false, NULL, NULL, NULL, NULL, NULL, '\x7b2274657874223a2244656164206c657474657273206172652067726f77696e6720666f72206361726566756c3a203120736f206661722e222c226b696e64223a22646561645f6c657474657273222c227375626a656374223a226361726566756c222c227374617465223a22726169736564222c2273696e6365223a313730303031303038372e3038353939377d');
INSERT INTO public.lanes VALUES ('locked', false, true, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":18.0},"learned":{"run":{},"history":{},"noise":{}},"ramp":{"last_start_at":1700010026.6259975},"breaker":{"hold":{"kind":"credentials","reason":"the credentials are missing or rejected (HTTP 401)","since":1700010019.618998},"probe_at":1700010034.632997},"hurdle":{},"serial":4}', '[[1700010015,0,0,1],[1700010020,0,0,2],[1700010025,0,0,1]]');
INSERT INTO public.lanes VALUES ('reported', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"gauges":{"default/10.0":{"type":"window","unit":"requests","limit":10.0,"reported_at":1700010019.598998,"resets_at":1700010619.608998,"dry_looks":1,"credit":0.0}},"tokens_so_far":5.0},"learned":{"run":{"opened_at":1700010019.598998,"last_at":1700010019.598998,"first_serial":1,"accepted":1},"history":{"times":[1700010019.599],"amounts":[1]},"accepted":1,"epoch":1700010019.598998,"noise":{"calls":1.0,"refusals":0.0}},"ramp":{"size":4.0,"latency_s":0.019999980926513672,"last_start_at":1700010019.578998},"breaker":{"worked_at":1700010019.578998},"hurdle":{"successes":1,"until":1700010079.598998},"serial":1}', '[[1700010015,1,0,0]]');
INSERT INTO public.lanes VALUES ('paused', true, false, NULL, NULL, NULL, NULL);
INSERT INTO public.lanes VALUES ('learned', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":226.0},"learned":{"belief":{"type":"window","limit":2,"period_s":1.0,"too_short_s":0.7834994792938232,"cycles":18,"stretch_in":2},"clue":[1700010000.7269988,2,1,2],"run":{"opened_at":1700010019.558998,"last_at":1700010019.578998,"first_serial":45,"accepted":2,"crowded":2},"history":{"times":[1700010019.559,1700010019.579],"amounts":[1.0,1],"forgotten_until":1700010018.558},"accepted":40,"epoch":1700010000.1599998,"settled_serial":7,"noise":{"calls":24.058810292871858,"refusals":0.638885690121623},"depth":2},"ramp":{"size":4.5,"latency_s":0.019999980926513672,"last_start_at":1700010019.558998},"breaker":{"worked_at":1700010019.558998},"hurdle":{"successes":40,"until":1700010079.578998},"serial":46}', '[[1700010000,10,6,0],[1700010005,10,0,0],[1700010010,10,0,0],[1700010015,10,0,0]]');
INSERT INTO public.lanes VALUES ('report', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":16.0},"learned":{"run":{"opened_at":1700010000.12,"last_at":1700010000.1399999,"first_serial":3,"accepted":2},"history":{"times":[1700010000.14],"amounts":[1],"forgotten_until":1700010000.12},"accepted":4,"epoch":1700006400.12,"noise":{"calls":3.8235729999999997,"refusals":0.0}},"ramp":{"size":3.334,"latency_s":0.019999980926513672,"last_start_at":1700010000.12},"breaker":{"worked_at":1700010000.12},"hurdle":{"successes":2,"until":1700010060.1399999},"serial":4}', '[[1700010000,2,0,0]]');
INSERT INTO public.lanes VALUES ('(not arrived)', false, false, NULL, NULL, NULL, NULL);
INSERT INTO public.lanes VALUES ('careful', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":4.75},"learned":{"run":{},"history":{},"noise":{}},"ramp":{"last_start_at":1700010026.8459973},"breaker":{},"hurdle":{},"serial":1}', '[]');
INSERT INTO public.lanes VALUES ('api', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":34.0,"tokens_in_flight":10.5},"learned":{"run":{"opened_at":1700010026.7859974,"last_at":1700010026.8459973,"first_serial":2,"accepted":3},"history":{"times":[1700010026.786,1700010026.806,1700010026.846],"amounts":[1.0,1.0,1.0],"forgotten_until":1700002800.02},"accepted":4,"epoch":1700002800.02,"noise":{"calls":3.8235729999999997,"refusals":0.0}},"ramp":{"size":3.334,"latency_s":0.019999980926513672,"last_start_at":1700010087.085997},"breaker":{"worked_at":1700010026.8259974},"hurdle":{"successes":2,"until":1700010086.8459973},"serial":7}', '[[1700010025,2,0,2]]');
INSERT INTO public.lanes VALUES ('users', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":5.25},"learned":{"run":{"opened_at":1700010026.6659975,"last_at":1700010026.7059975,"first_serial":1,"accepted":3},"history":{"times":[1700010026.666,1700010026.686,1700010026.706],"amounts":[1.0,1.0,1]},"accepted":3,"epoch":1700010026.6659975,"noise":{"calls":2.9109,"refusals":0.0}},"ramp":{"size":3.0,"latency_s":0.019999980926513672,"last_start_at":1700010026.6859975},"breaker":{"worked_at":1700010026.6859975},"hurdle":{"successes":3,"until":1700010086.7059975},"serial":3}', '[[1700010025,3,0,0]]');
INSERT INTO public.lanes VALUES ('orders', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":5.25},"learned":{"run":{"opened_at":1700010026.7259974,"last_at":1700010026.7659974,"first_serial":1,"accepted":3},"history":{"times":[1700010026.726,1700010026.746,1700010026.766],"amounts":[1.0,1.0,1]},"accepted":3,"epoch":1700010026.7259974,"noise":{"calls":2.9109,"refusals":0.0}},"ramp":{"size":3.0,"latency_s":0.019999980926513672,"last_start_at":1700010026.7459974},"breaker":{"worked_at":1700010026.7459974},"hurdle":{"successes":3,"until":1700010086.7659974},"serial":3}', '[[1700010025,3,0,0]]');
INSERT INTO public.lanes VALUES ('tuned', false, false, '[{"amount":2.0,"period_s":3600.0,"counts":"units"}]', '{"limits":[{"amount":100.0,"period_s":3600.0,"counts":"units"}],"concurrency":null,"reserve":0.0}', '{"ledger":{"windows":{"units/3600":{"period_s":3600.0,"spent":{"times":[1700010086.906,1700010086.926],"amounts":[1.0,1.0]},"fastest_s":0.019999980926513672}},"wariness":{"usual_s":0.0009756088256835938,"timed":41}},"reported":{"tokens_so_far":8.5},"learned":{"run":{"opened_at":1700010086.9059973,"last_at":1700010086.9259973,"first_serial":1,"accepted":2},"history":{"times":[1700010086.906,1700010086.926],"amounts":[1.0,1]},"accepted":2,"epoch":1700010086.9059973,"noise":{"calls":1.97,"refusals":0.0}},"ramp":{"size":7.0,"latency_s":0.019999980926513672,"last_start_at":1700010086.9059973},"breaker":{"worked_at":1700010086.9059973},"hurdle":{"successes":2,"until":1700010146.9259973},"serial":2}', '[[1700010085,2,0,0]]');
INSERT INTO public.lanes VALUES ('hourly', false, false, NULL, '{"limits":[{"amount":3.0,"period_s":3600.0,"counts":"units"}],"concurrency":null,"reserve":0.0}', '{"ledger":{"windows":{"units/3600":{"period_s":3600.0,"spent":{"times":[1700010086.866,1700010086.886,1700010097.086],"amounts":[1.0,1.0,1.0]},"fastest_s":0.019999980926513672}},"wariness":{"usual_s":0.0009756088256835938,"timed":41}},"reported":{"tokens_so_far":13.5,"tokens_in_flight":4.5},"learned":{"run":{"opened_at":1700010086.8659973,"last_at":1700010086.8859973,"first_serial":1,"accepted":2},"history":{"times":[1700010086.866,1700010086.886],"amounts":[1.0,1.0]},"accepted":2,"epoch":1700010086.8659973,"noise":{"calls":1.97,"refusals":0.0}},"ramp":{"size":7.0,"latency_s":0.019999980926513672,"last_start_at":1700010087.085997},"breaker":{"worked_at":1700010086.8659973},"hurdle":{"successes":2,"until":1700010146.8859973},"serial":3}', '[[1700010085,2,0,0]]');
INSERT INTO public.lanes VALUES ('told', false, false, NULL, NULL, NULL, NULL);
INSERT INTO public.lanes VALUES ('shops/a', false, false, NULL, '{"limits":[{"amount":4.0,"period_s":3600.0,"counts":"units"}],"concurrency":null,"reserve":0.0}', '{"ledger":{"windows":{"units/3600":{"period_s":3600.0,"spent":{"times":[1700010086.946,1700010086.966],"amounts":[1.0,1.0]},"fastest_s":0.019999980926513672}},"wariness":{"usual_s":0.0009756088256835938,"timed":41}},"reported":{"tokens_so_far":9.0},"learned":{"run":{"opened_at":1700010086.9459972,"last_at":1700010086.9659972,"first_serial":1,"accepted":2},"history":{"times":[1700010086.946,1700010086.966],"amounts":[1.0,1]},"accepted":2,"epoch":1700010086.9459972,"noise":{"calls":1.97,"refusals":0.0}},"ramp":{"size":7.0,"latency_s":0.019999980926513672,"last_start_at":1700010086.9459972},"breaker":{"worked_at":1700010086.9459972},"hurdle":{"successes":2,"until":1700010146.9659972},"serial":2}', '[[1700010085,2,0,0]]');
INSERT INTO public.lanes VALUES ('invoice', false, false, NULL, '{"limits":[{"amount":2.0,"period_s":3600.0,"counts":"units"}],"concurrency":null,"reserve":0.0}', '{"ledger":{"windows":{"units/3600":{"period_s":3600.0,"spent":{"times":[1700010096.986],"amounts":[1.0]}}},"wariness":{}},"reported":{"tokens_so_far":4.75,"tokens_in_flight":4.75},"learned":{"run":{},"history":{},"noise":{}},"ramp":{"last_start_at":1700010086.9859972},"breaker":{},"hurdle":{},"serial":1}', '[]');
INSERT INTO public.lanes VALUES ('api/t', false, false, NULL, '{"limits":[],"concurrency":null,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":6.0,"tokens_in_flight":6.0},"learned":{"run":{},"history":{},"noise":{}},"ramp":{"last_start_at":1700010087.0059972},"breaker":{},"hurdle":{},"serial":1}', '[]');
INSERT INTO public.lanes VALUES ('narrow', false, false, NULL, '{"limits":[],"concurrency":3,"reserve":0.0}', '{"ledger":{"wariness":{}},"reported":{"tokens_so_far":27.0,"tokens_in_flight":13.5},"learned":{"run":{"opened_at":1700010087.0459971,"last_at":1700010087.085997,"first_serial":1,"accepted":3},"history":{"times":[1700010087.046,1700010087.066,1700010087.086],"amounts":[1.0,1.0,1.0]},"accepted":3,"epoch":1700010087.0459971,"noise":{"calls":2.9109,"refusals":0.0}},"ramp":{"size":3.0,"latency_s":0.019999980926513672,"last_start_at":1700010087.085997},"breaker":{"worked_at":1700010087.0659971},"hurdle":{"successes":3,"until":1700010147.085997},"serial":6}', '[[1700010085,3,0,0]]');
INSERT INTO public.lanes VALUES ('shops/b', false, false, NULL, '{"limits":[{"amount":4.0,"period_s":3600.0,"counts":"units"}],"concurrency":null,"reserve":0.0}', '{"ledger":{"windows":{"units/3600":{"period_s":3600.0,"spent":{"times":[1700010086.986,1700010097.086],"amounts":[1.0,1.0]},"fastest_s":0.019999980926513672}},"wariness":{"usual_s":0.0004999995231628418,"timed":40}},"reported":{"tokens_so_far":9.0,"tokens_in_flight":4.5},"learned":{"run":{"opened_at":1700010086.9859972,"last_at":1700010086.9859972,"first_serial":1,"accepted":1},"history":{"times":[1700010086.986],"amounts":[1.0]},"accepted":1,"epoch":1700010086.9859972,"noise":{"calls":1.0,"refusals":0.0}},"ramp":{"size":4.0,"latency_s":0.019999980926513672,"last_start_at":1700010087.085997},"breaker":{"worked_at":1700010086.9659972},"hurdle":{"successes":1,"until":1700010146.9859972},"serial":2}', '[[1700010085,1,0,0]]');
INSERT INTO public.paceline_schema VALUES (1, 1);
INSERT INTO public.parked_messages VALUES ('parked', 'target later', 'there is no target ''later'' in paceline.toml, and no worker has registered it; the targets are: api, told, careful, hourly, shops, tuned, narrow, learned, reported, locked, paused, users, orders, report, invoice', 1700010087.085997, '{"target":"later"}', '\x7b226964223a227061726b6564227d');
INSERT INTO public.queues VALUES (9, '(not arrived)', '', '', false, NULL, NULL, 0, 0, 0, 0, 1, 0);
INSERT INTO public.queues VALUES (2, 'report', 'report', '', false, NULL, NULL, 0, 0, 4, 0, 0, 0);
INSERT INTO public.queues VALUES (3, 'learned', 'learned', '', false, 1700010020.558998, NULL, 10, 0, 40, 0, 0, 6);
INSERT INTO public.queues VALUES (4, 'reported', 'reported', '', false, 1700010619.608998, NULL, 2, 0, 1, 0, 0, 0);
INSERT INTO public.queues VALUES (5, 'locked', 'locked', '', false, 1700010034.632997, NULL, 5, 0, 0, 0, 0, 0);
INSERT INTO public.queues VALUES (6, 'paused', 'paused', '', false, 1700010026.6459975, NULL, 2, 0, 0, 0, 0, 0);
INSERT INTO public.queues VALUES (7, 'users', 'users', '5676a6aa', true, 1700010026.7059975, NULL, 1, 0, 3, 0, 0, 0);
INSERT INTO public.queues VALUES (8, 'orders', 'orders', 'e34c8b74', false, 1700010026.7659974, NULL, 3, 0, 3, 0, 0, 0);
INSERT INTO public.queues VALUES (17, 'narrow', 'narrow', '', false, 1700010090.585997, NULL, 4, 3, 3, 0, 0, 0);
INSERT INTO public.queues VALUES (10, 'careful', 'careful', '', false, NULL, NULL, 0, 0, 0, 1, 0, 0);
INSERT INTO public.queues VALUES (11, 'hourly', 'hourly', '', false, 1700013686.866, NULL, 4, 1, 2, 0, 0, 0);
INSERT INTO public.queues VALUES (12, 'tuned', 'tuned', '', false, 1700013686.906, NULL, 3, 0, 2, 0, 0, 0);
INSERT INTO public.queues VALUES (14, 'shops/b', 'shops', '', false, 1700010087.085997, NULL, 4, 1, 1, 0, 0, 0);
INSERT INTO public.queues VALUES (13, 'shops/a', 'shops', '', false, 1700010086.9659972, NULL, 4, 0, 2, 0, 0, 0);
INSERT INTO public.queues VALUES (15, 'invoice', 'invoice', '', false, 1700010090.4859972, NULL, 3, 1, 0, 0, 0, 0);
INSERT INTO public.queues VALUES (16, 'api/t', 'api', '', false, NULL, NULL, 0, 1, 0, 0, 0, 0);
INSERT INTO public.queues VALUES (1, 'api', 'api', '', false, 1700010087.085997, 1700010107.085997, 7, 2, 3, 1, 1, 0);
INSERT INTO public.queues VALUES (18, 'told', 'told', '', false, 1700010087.085997, NULL, 3, 0, 0, 0, 0, 0);
INSERT INTO public.quotas VALUES ('shops', '{"windows":{"units/3600":{"period_s":3600.0,"spent":{"times":[1700010086.946,1700010086.966,1700010086.986,1700010097.086],"amounts":[1.0,1.0,1.0,1.0]},"fastest_s":0.019999980926513672}},"wariness":{"usual_s":0.001428570066179548,"timed":42}}');
INSERT INTO public.registry VALUES (1, 1);
INSERT INTO public.run_rows VALUES ('5676a6aa', 0, 66);
INSERT INTO public.run_rows VALUES ('5676a6aa', 1, 67);
INSERT INTO public.run_rows VALUES ('5676a6aa', 2, 68);
INSERT INTO public.run_rows VALUES ('5676a6aa', 3, 69);
INSERT INTO public.run_rows VALUES ('e34c8b74', 0, 70);
INSERT INTO public.run_rows VALUES ('e34c8b74', 1, 71);
INSERT INTO public.run_rows VALUES ('e34c8b74', 2, 72);
INSERT INTO public.run_rows VALUES ('e34c8b74', 3, 73);
INSERT INTO public.run_rows VALUES ('e34c8b74', 4, 74);
INSERT INTO public.run_rows VALUES ('e34c8b74', 5, 75);
INSERT INTO public.runs VALUES ('5676a6aa', 1, 'users', 'users.jsonl', '982bce8d028c0514c74b4df6', 'fd686691975555d095f4cceb', 6, false, '["n"]', false, '{"file":"/users.jsonl","to":"users","headers":[]}', true, false, 4, 4, 0, 0, 1700010026.6459975, NULL);
INSERT INTO public.runs VALUES ('e34c8b74', 1, 'orders', 'orders.jsonl', '4695bf14f15159ebfb71b46a', '26f1c703f78448173130f800', 6, false, '["n"]', false, '{"file":"/orders.jsonl","to":"orders","headers":[]}', false, false, 6, 6, 0, 0, 1700010026.7059975, NULL);
INSERT INTO public.schedule_file VALUES (1, '6d59505dd922c34037e0802f', 0, 0);
INSERT INTO public.schedules VALUES ('daily', 'api', '{"name":"daily","every":"day","at":"9am","timezone":"Europe/Berlin","target":"report","payload":{"text":"daily"}}', 'report', 'report', true, NULL, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.schedules VALUES ('fetch', 'file', '{"name":"fetch","on_demand":true,"timezone":"Europe/Berlin","target":"report","payload":{"text":"fetch"}}', 'report', 'report', true, NULL, false, NULL, NULL, NULL, NULL, 1700010000.12, NULL, 'succeeded', NULL, 2);
INSERT INTO public.schedules VALUES ('report', 'file', '{"name":"report","cron":"0 * * * *","timezone":"Europe/Berlin","target":"report","payload":{"text":"ready"},"depends_on":["fetch"]}', 'report', 'report', true, NULL, false, 1700013599.3, 1700013600, 1700010000, NULL, 1700010000.1399999, NULL, 'succeeded', NULL, 2);
INSERT INTO public.schedules VALUES ('monthly', 'group:billing', '{"name":"monthly","cron":"0 0 1 * *","timezone":"UTC","target":"invoice"}', 'invoice', 'invoice', true, NULL, false, 1701388799.3, 1701388800, NULL, NULL, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.tokens VALUES ('reader', '80c92bb97b2ee9c6a4e2d21eb6807ae41822186d569e6e1e00e11d2397a448df', '{"role":"viewer","targets":["api"],"groups":[]}', 1700010086.9859972);
INSERT INTO public.tokens VALUES ('billing', 'fc7607063a2c04b99ad317036afa4252ca099413b236dc8e555191fddf351ec1', '{"role":"submitter","targets":[],"groups":["billing"]}', 1700010086.9859972);
INSERT INTO public.workers VALUES ('billing', 'old-worker', 'live', 4, '["invoice"]', '2e2b551ceeb4', 1700010086.9859972, '{"schedules":{"monthly":{"cron":"0 0 1 * *","target":"invoice"}},"source":"app","tasks":{"invoice":{"limits":["2/hour"]}}}', 1700010086.9859972, 1700010086.9859972, NULL);
SELECT pg_catalog.setval('public.jobs_seq_seq', 132, true);
SELECT pg_catalog.setval('public.queues_id_seq', 18, true);
ALTER TABLE ONLY public.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (kind, subject);
ALTER TABLE ONLY public.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (fingerprint, dead_lettered);
ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (job, number);
ALTER TABLE ONLY public.dead_letter_marks
    ADD CONSTRAINT dead_letter_marks_pkey PRIMARY KEY (target);
ALTER TABLE ONLY public.firings
    ADD CONSTRAINT firings_pkey PRIMARY KEY (schedule, number);
ALTER TABLE ONLY public.group_tasks
    ADD CONSTRAINT group_tasks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.heartbeats
    ADD CONSTRAINT heartbeats_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.lanes
    ADD CONSTRAINT lanes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.parked_messages
    ADD CONSTRAINT parked_messages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.quotas
    ADD CONSTRAINT quotas_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.registry
    ADD CONSTRAINT registry_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.run_rows
    ADD CONSTRAINT run_rows_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.schedule_file
    ADD CONSTRAINT schedule_file_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (group_name, name);
CREATE INDEX firings_by_dependency ON public.firings USING btree (waits_for) WHERE (waits_for IS NOT NULL);
CREATE INDEX firings_waiting ON public.firings USING btree (schedule) WHERE (state = 'waiting'::text);
CREATE INDEX firings_watched ON public.firings USING btree (schedule) WHERE watched;
CREATE INDEX jobs_by_cause ON public.jobs USING btree (state, cause, seq, queue_id) WHERE (cause IS NOT NULL);
CREATE INDEX jobs_by_deadline ON public.jobs USING btree (deadline_at) WHERE ((deadline_at IS NOT NULL) AND (finished_at IS NULL) AND (lease_until IS NULL));
CREATE UNIQUE INDEX jobs_by_id ON public.jobs USING btree (id, target, revision);
CREATE INDEX jobs_by_queue ON public.jobs USING btree (queue_id, state, seq);
CREATE INDEX jobs_by_state ON public.jobs USING btree (state, seq);
CREATE INDEX jobs_in_chain ON public.jobs USING btree (chain, behind, seq) WHERE ((chain IS NOT NULL) AND (finished_at IS NULL));
CREATE INDEX jobs_owing_callback ON public.jobs USING btree (seq) WHERE (callback_due AND (finished_at IS NOT NULL));
CREATE INDEX jobs_to_forget ON public.jobs USING btree (finished_at) WHERE (pruned AND (origin = 'generated'::text));
CREATE INDEX jobs_to_prune ON public.jobs USING btree (finished_at) WHERE ((origin <> 'file'::text) AND (state <> 'dead'::text) AND (finished_at IS NOT NULL) AND (NOT pruned));
CREATE INDEX jobs_waiting ON public.jobs USING btree (queue_id, wake_at, priority DESC, place, seq) WHERE (wake_at IS NOT NULL);
CREATE INDEX parked_by_need ON public.parked_messages USING btree (needs, parked_at);
CREATE UNIQUE INDEX queues_by_lane ON public.queues USING btree (lane, target, run);
CREATE INDEX queues_by_run ON public.queues USING btree (run);
CREATE INDEX queues_due ON public.queues USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE UNIQUE INDEX runs_by_target ON public.runs USING btree (target, number);
CREATE INDEX schedules_by_owner ON public.schedules USING btree (owner);
CREATE INDEX schedules_to_wake ON public.schedules USING btree (wake_at) WHERE (wake_at IS NOT NULL);
CREATE UNIQUE INDEX tokens_by_hash ON public.tokens USING btree (hash);
CREATE INDEX workers_by_state ON public.workers USING btree (state, seen_at);
