-- Rows are read as the caller, and nothing outlives a call.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_analyst;
CREATE TABLE staff AS SELECT i % 2 AS team, i % 4 AS desk, i % 3 AS secret FROM generate_series(1, 120) i;
SELECT column_name, states FROM bn_columns('staff');

SET ROLE regress_analyst;
SELECT * FROM bn_columns('staff');
SELECT * FROM rough_summary(query => 'TABLE staff');
SET fpgaml.max_threads = 100;
RESET ROLE;

-- Column grants and row security.
GRANT SELECT (team, desk) ON staff TO regress_analyst;
ALTER TABLE staff ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_team ON staff USING (team = 1);
SET ROLE regress_analyst;
SELECT * FROM bn_columns('staff');
SELECT column_name, states FROM bn_columns('staff', exclude => '{secret}');
SELECT n_rows FROM rough_summary('staff', columns => '{team,desk}');
RESET ROLE;

-- Neither an empty search_path nor a temporary table of the same name changes what is read.
CREATE TEMP TABLE staff (impostor int);
SET search_path = '';
SELECT n_rows FROM public.rough_summary('public.staff');
RESET search_path;
DROP TABLE pg_temp.staff;

-- A prepared call sees new rows, a read-only transaction will do, and a writing one goes on writing.
PREPARE count_rows AS SELECT n_rows FROM rough_summary('staff');
BEGIN;
EXECUTE count_rows;
INSERT INTO staff VALUES (0, 0, 0);
EXECUTE count_rows;
COMMIT;
DO $$ BEGIN
    PERFORM FROM bn_columns(query => 'SELECT 1 / team FROM staff');
EXCEPTION WHEN division_by_zero THEN
    INSERT INTO staff VALUES (0, 0, 0);
END $$;
EXECUTE count_rows;
BEGIN READ ONLY;
SELECT count(parent) FROM bn_structure('staff');
COMMIT;

-- The extension can move to a schema of its own.
CREATE SCHEMA tools;
ALTER EXTENSION fpgaml SET SCHEMA tools;
SELECT tools.rough_core(t, 'team') FROM staff t;
ALTER EXTENSION fpgaml SET SCHEMA public;
DROP SCHEMA tools;
DROP TABLE staff;
DROP ROLE regress_analyst;
