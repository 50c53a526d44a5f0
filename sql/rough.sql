-- Cores. The decision is last unless named, and each answer can be checked by eye.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on

-- Disjoint reducts; a reduct that is easily missed; a single clause; one class; one row; no attribute.
SELECT rough_core(t) FROM (VALUES (0, 0, 'n'), (1, 1, 'y')) t (a, b, d);
SELECT rough_core(t) FROM (VALUES (0, 0, 0, 'n'), (1, 1, 0, 'y'), (0, 0, 1, 'y')) t (a, b, c, d);
SELECT rough_core(t) FROM (VALUES (0, 0, 'n'), (1, 0, 'y'), (1, 1, 'y')) t (a, b, d);
SELECT rough_core(t) FROM (VALUES (0, 0, 'n'), (1, 1, 'n')) t (a, b, d);
SELECT rough_core(t) FROM (VALUES (0, 0, 'n')) t (a, b, d);
SELECT rough_core(t) FROM (VALUES ('n'), ('y')) t (d);
SELECT rough_core(t) IS NULL FROM (VALUES (0, 'n')) t (a, d) WHERE false;
SELECT * FROM rough_summary(query => 'SELECT 1 a, 2 d WHERE false');

-- Values are not joined into one string, and integers are codes.
SELECT dependency FROM rough_summary(query => $$VALUES ('x y', 'z', 'n'), ('x', 'y z', 'y')$$);
SELECT rough_core(t) FROM (VALUES (1, 1, 0), (2, 1, 1), (1, 2, 1), (2, 2, 0)) t (a, b, d);
SELECT rough_core(ROW(a, b, d), 'f1') FROM (VALUES (1, 1, 0), (2, 1, 1), (1, 2, 1), (2, 2, 0)) t (a, b, d);

-- The definitions differ on conflicting rows.
SELECT definition, rough_core(t, NULL, jsonb_build_object('definition', definition))
FROM (VALUES (0, 'n'), (0, 'y'), (1, 'n'), (1, 'y')) t (a, d),
     unnest('{discernibility,positive_region,generalized_decision}'::text[]) definition GROUP BY 1 ORDER BY 1;

-- The last two rows conflict. Without a, the first two would too; without b, no settled row is lost.
CREATE TEMP TABLE cases (a text, b numeric, unused int, d boolean);
INSERT INTO cases VALUES ('say "x"', 1.5, NULL, false), ('y', 1.5, NULL, true), ('z', 2, NULL, true), ('z', 2, NULL, false),
                         ('y', 1.5, NULL, NULL);
SELECT * FROM rough_attributes('cases');
SELECT * FROM rough_summary('cases');
SELECT rough_core(t, 'd', '{"nulls": "skip"}') FROM cases t;
SELECT decision_column, core FROM rough_summary('cases', 'a', columns => '{d}');

-- NULL as a value, as a reason to skip the row, and as matching anything.
CREATE TEMP VIEW gaps (a, b, d) AS VALUES (0, 0, 'n'), (1, NULL, 'y'), (NULL, 1, 'y');
SELECT nulls, n_rows, core FROM unnest('{value,skip,any}'::text[]) nulls, rough_summary('gaps', nulls => nulls);

-- Identifiers are found per group, measurements stay exact, and one notice tells of both.
CREATE TABLE parts AS
SELECT i AS serial_no, i % 2 AS line, i / 2 % 2 AS a, i / 4 % 50 * 1.5 AS width, i / 200 % 2 AS b,
       (i / 2 % 2 + i % 2 * (i / 200 % 2)) % 2 AS d
FROM generate_series(0, 19999) i;
SELECT line, rough_core(t), rough_core(t) FILTER (WHERE b = 0) FROM parts t GROUP BY 1 ORDER BY 1;
SELECT rough_core(t, 'd', '{"discretize": false}') FROM parts t;
SELECT rough_core(t, 'd', '{"exclude": ["serial_no"], "cuts": {"width": 2}}') FROM parts t;
SELECT rough_core(t, 'serial_no', '{"columns": ["a"]}') FROM parts t;

-- The final function leaves its state alone; an outer join's missing rows are no rows.
SELECT n, rough_core(t) OVER (ORDER BY n) FROM (VALUES (1, 0, 0, 'n'), (2, 1, 0, 'y'), (3, 0, 1, 'y')) s (n, a, b, d),
LATERAL (SELECT a, b, d) t;
SELECT k, rough_core(t) FROM generate_series(0, 2) k LEFT JOIN gaps t ON t.a = k GROUP BY 1 ORDER BY 1;

-- Parallel workers, each with dictionaries of its own, agree with one process.
SET client_min_messages = warning;
CREATE TABLE spread AS
SELECT i % 7 AS g, md5((i % 300)::text) AS a, round(i / 300 % 5, i % 3) AS b, nullif(i % 11, 0) AS c,
       date '2024-01-01' + i / 1000 AS day, 1 + i % 2 AS w, (i % 300 + i / 300 % 5) % 2 AS d
FROM generate_series(1, 60000) i;
CREATE VIEW cores AS
SELECT g, rough_core(t, 'd', '{"weight": "w"}') AS named, rough_core(ROW(b, a, d)) AS anonymous FROM spread t GROUP BY g;
SET max_parallel_workers_per_gather = 0;
CREATE TABLE serial_cores AS TABLE cores;
SELECT DISTINCT named, anonymous FROM serial_cores;
SET max_parallel_workers_per_gather = 3;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
ANALYZE spread;
CREATE FUNCTION pg_temp.is_partial(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE plan json; BEGIN EXECUTE 'EXPLAIN (FORMAT json) ' || query INTO plan; RETURN plan::text LIKE '%"Finalize"%'; END $$;
SELECT pg_temp.is_partial('TABLE cores');
SELECT count(*) FROM cores NATURAL JOIN serial_cores;
SELECT rough_core(t) IS NULL FROM spread t WHERE g < 0;
SELECT count(*) FROM bn_columns('cases');
RESET max_parallel_workers_per_gather;

-- Many groups spill, as their states are in the aggregate's own memory.
SET work_mem = '1MB';
SET enable_sort = off;
SELECT core, count(*) FROM (
    SELECT rough_core(ROW(i % 2, i % 2)) core FROM generate_series(0, 199999) i GROUP BY i / 2) groups GROUP BY 1;

-- What must not change within a group.
SELECT rough_core(CASE WHEN i = 1 THEN ROW(1, 2) ELSE ROW('a'::text, 'b'::text, 3) END) FROM generate_series(1, 2) i;
SELECT rough_core(ROW(1, 2), 'f' || i) FROM generate_series(1, 2) i;
SELECT rough_core(ROW(1, 2), NULL, CASE WHEN i = 1 THEN '{}'::jsonb END) FROM generate_series(1, 2) i;
DROP TABLE parts, spread, serial_cores CASCADE;
