-- Counts
SELECT n % 7, count(*), count(1), count(s), count(NULL), count(k, b), count(st), count(m), count_if(b), count_if(NULL), count_if(k > 0) FROM t GROUP BY 1
SELECT b, count(DISTINCT k), count(DISTINCT e), count(DISTINCT s), count(DISTINCT amount), count(DISTINCT dt) FROM t GROUP BY 1
SELECT n % 2, count(DISTINCT k, b), count(DISTINCT e, c) FROM t GROUP BY 1
SELECT n % 2, count(DISTINCT arr), count(DISTINCT st) FROM t GROUP BY 1
SELECT n % 7, count(*) FILTER (WHERE b), count(DISTINCT k) FILTER (WHERE k > 0), sum(k) FILTER (WHERE NOT c), count_if(b) FILTER (WHERE c) FROM t GROUP BY 1
SELECT sum(10 / k) FILTER (WHERE k <> 0), max(10 / k) FILTER (WHERE k <> 0) FROM t
SELECT count(*), count(k), count_if(b), sum(k), sum(amount), sum(e), avg(k), avg(amount), avg(rate), min(s), max(dt), first(k), bool_and(b), bit_or(k) FROM t WHERE n < 0
SELECT count(DISTINCT *), count(*) FROM VALUES (1, 2), (1, 2), (1, NULL), (2, 2) AS v(x, y)
SELECT count() FROM t
SELECT count(t.*) FROM t
SELECT sum(max(k)) FROM t
SELECT sum(row_number() OVER (ORDER BY n)) FROM t
SELECT sum(k) IGNORE NULLS FROM t

-- Sums
SELECT n % 7, sum(tiny), sum(i), sum(k), sum(f), sum(e), sum(amount), sum(rate), sum(wide), sum(NULL), sum(CAST(k AS STRING)) FROM t GROUP BY 1
SELECT b, sum(DISTINCT k), sum(DISTINCT amount), sum(DISTINCT CAST(k AS BIGINT)), avg(DISTINCT k), avg(DISTINCT amount), avg(DISTINCT rate) FROM t GROUP BY 1
SELECT n % 26, sum(big), sum(d) FROM t WHERE n < 52 AND big BETWEEN -100000 AND 9007199254740993 GROUP BY 1
SELECT sum(big) FROM t WHERE big > 0
SELECT sum(big) FROM t WHERE big < 0
SELECT sum(num) FROM t
SELECT sum(b) FROM t
SELECT sum(dt) FROM t
SELECT n % 13, try_sum(big), try_sum(k), try_sum(amount), try_sum(e), try_sum(wide), try_avg(k), try_avg(amount), try_avg(rate), try_avg(e) FROM t GROUP BY 1
SELECT sum(60000000000000000000000000000000000000) FROM t WHERE n < 2
SELECT sum(60000000000000000000000000000000000000) FROM t WHERE n < 6
SELECT avg(60000000000000000000000000000000000000) FROM t WHERE n < 1
SELECT CASE WHEN n < 1 THEN 1 WHEN n < 3 THEN 2 ELSE 3 END, try_sum(60000000000000000000000000000000000000) FROM t GROUP BY 1
SELECT n % 7, sum(dt - due), avg(dt - due), try_sum(dt - due), try_avg(dt - due), sum(ts - seen), avg(ts - seen) FROM t GROUP BY 1
SELECT n % 7, sum(make_ym_interval(0, k)), avg(make_ym_interval(0, k)), try_sum(make_ym_interval(k)), try_avg(make_ym_interval(k)) FROM t GROUP BY 1
SELECT sum(INTERVAL 100000000 YEARS) FROM t
SELECT try_sum(INTERVAL 100000000 YEARS), try_avg(INTERVAL 100000000 YEARS) FROM t

-- Averages
SELECT n % 7, avg(tiny), avg(i), mean(k), avg(f), avg(e), avg(amount), avg(rate), avg(NULL), avg(CAST(k AS STRING)) FROM t GROUP BY 1
SELECT n % 13, avg(big), avg(d) FROM t GROUP BY 1
SELECT n % 7, avg(wide) FROM t WHERE wide < 1000 GROUP BY 1
SELECT avg(wide) FROM t
SELECT try_avg(wide) FROM t
SELECT n % 7, avg(CAST(amount AS DECIMAL(18, 2))), avg(CAST(rate AS DECIMAL(38, 4))), try_avg(CAST(i AS DECIMAL(30, 0))) FROM t GROUP BY 1
SELECT avg(x), sum(x), avg(-x) FROM VALUES (1234567890123456.78), (1234567890123456.79), (1234567890123456.79) AS v(x)
SELECT n % 9, avg(CAST(k AS DECIMAL(5, 0))), avg(CAST(rate AS DECIMAL(11, 4))), avg(CAST(rate AS DECIMAL(12, 4))), avg(CAST(k AS DECIMAL(38, 30))) FROM t GROUP BY 1
SELECT t.n, avg(CAST(CASE WHEN u.n + v.n = 0 THEN t.n * 2.02 + 0.01 ELSE 0 END AS DECIMAL(10, 2))), avg(CAST(CASE WHEN u.n + v.n = 0 THEN t.n * -2.02 - 0.01 ELSE 0 END AS DECIMAL(12, 2))) FROM t, t AS u, t AS v WHERE u.n < 40 AND v.n < 4 GROUP BY 1
SELECT max(n), max(CAST(n AS STRING)), sum(rate), sum(CAST(rate AS INT)), sum(CAST(rate AS DOUBLE)) FROM t

SELECT status, avg(ordered_at), sum(ordered_at), try_avg(ordered_at), try_sum(ordered_at) FROM orders GROUP BY status
SELECT id, CAST(avg(ordered_at) OVER (ORDER BY id ROWS 1 PRECEDING) AS TIMESTAMP) FROM orders
SELECT avg(ship_date) FROM orders
-- Booleans and bits
SELECT n % 27, bool_and(b), every(c), bool_or(b), any(c), some(k > 2), bool_and(NULL), bool_or('true') FROM t GROUP BY 1
SELECT n % 17, bit_and(k), bit_or(tiny), bit_xor(big), bit_or(i), bit_and(DISTINCT k), bit_or(DISTINCT k) FROM t GROUP BY 1
SELECT bit_xor(DISTINCT k) FROM t
SELECT bool_and(k) FROM t

-- The least and the greatest
SELECT n % 7, min(s), max(s), min(k), max(k), min(big), max(big), min(amount), max(amount), min(wide), max(wide), min(b), max(b), min(dt), max(dt), min(ts), max(ts), min(bytes), max(bytes), max(NULL), max(DISTINCT k) FROM t GROUP BY 1
SELECT n % 23, min(d), max(d), min(e), max(e), min(f), max(f) FROM t GROUP BY 1
SELECT n % 9, min(d), max(d), min(e), max(e), min(f), max(f) FROM t GROUP BY 1
SELECT n DIV 3, min(d), max(d), min(e), max(e), min(f), max(f) FROM t GROUP BY 1
SELECT n DIV 3, min(arr), max(arr), min(st), max(st), min(tags), max(tags) FROM t GROUP BY 1
SELECT n % 7, min(dt - due), max(ts - seen) FROM t GROUP BY 1
SELECT max(m) FROM t
SELECT n DIV 4, max_by(k, n), min_by(k, n), max_by(s, CASE WHEN b THEN n END), min_by(arr, -n), max_by(m, n), max_by(st, n), max_by(k, NULL) FROM t GROUP BY 1
SELECT n DIV 3, max_by(n, d), min_by(n, d), max_by(n, s), min_by(n, dt), max_by(n, amount), max_by(n, wide) FROM t WHERE n NOT IN (1, 24, 47) GROUP BY 1
SELECT n DIV 7, max_by(n, struct(k, n)), min_by(n, struct(k, n)), min_by(n, arr) FROM t GROUP BY 1
SELECT n DIV 8, max_by(k, n, 3), min_by(k, n, 20), max_by(s, CASE WHEN b THEN n END, 2), min_by(n, NULL, 2) FROM t GROUP BY 1
SELECT max_by(k, n, 0) FROM t

-- The first and the last
SELECT n DIV 2, first(k), last(k), first(b, true), last(b, true), first_value(c) IGNORE NULLS, last_value(c) IGNORE NULLS, any_value(c), any_value(c, true), first(c) RESPECT NULLS, first(arr), last(st) FROM t GROUP BY 1
SELECT n DIV 5, first(k) FILTER (WHERE b), last(c, true) FILTER (WHERE k > 0), first(c IGNORE NULLS) FROM t GROUP BY 1
SELECT first(k, b) FROM t

-- Modes
SELECT n % 4, mode(k, true), mode(b, true), mode(t, true), mode(e, true), mode() WITHIN GROUP (ORDER BY k), mode() WITHIN GROUP (ORDER BY amount DESC) FROM t GROUP BY 1
SELECT mode(x), mode(x, false), mode(CAST(NULL AS INT)) FROM VALUES (1), (2), (2), (NULL), (NULL), (NULL) AS v(x)
SELECT mode() FROM t

-- Lists
SELECT n DIV 3, collect_list(k), array_agg(s), collect_list(arr), collect_list(st), collect_list(NULL), collect_list(k) FILTER (WHERE b) FROM t GROUP BY 1
SELECT n % 2, sort_array(collect_set(k)), sort_array(collect_set(t)), sort_array(collect_set(e)), sort_array(collect_list(DISTINCT b)), size(collect_set(arr)), size(collect_set(st)) FROM t GROUP BY 1
SELECT collect_list(k), collect_set(k), collect_union(arr), listagg(s) FROM t WHERE n < 0
SELECT n DIV 4, collect_list(c) RESPECT NULLS, collect_list(c) IGNORE NULLS, sort_array(collect_set(c) RESPECT NULLS) FROM t GROUP BY 1
SELECT n DIV 3, sort_array(collect_union(arr)), sort_array(collect_union(tags)), sort_array(collect_union(arr) RESPECT NULLS) FROM t GROUP BY 1
SELECT collect_set(m) FROM t
SELECT n DIV 4, listagg(t), string_agg(t, ', '), listagg(k, NULL), listagg(amount, '''') FROM t GROUP BY 1
SELECT n % 7, listagg(t, '|') WITHIN GROUP (ORDER BY n DESC), listagg(n, ',') WITHIN GROUP (ORDER BY k DESC NULLS FIRST, n), listagg(n) WITHIN GROUP (ORDER BY b, n) FILTER (WHERE c) FROM t GROUP BY 1
SELECT n % 3, listagg(DISTINCT t, '|') WITHIN GROUP (ORDER BY t) FROM t GROUP BY 1
SELECT n % 3, listagg(DISTINCT k, ',') WITHIN GROUP (ORDER BY k DESC) FROM t GROUP BY 1
SELECT n % 3, length(listagg(DISTINCT t)) FROM t GROUP BY 1
SELECT n DIV 3, listagg(bytes), listagg(bytes, X'00FF') WITHIN GROUP (ORDER BY n DESC) FROM t GROUP BY 1
SELECT listagg(DISTINCT t) WITHIN GROUP (ORDER BY n) FROM t
SELECT listagg(t, s) FROM t

-- Variances and shapes
SELECT n % 7, var_samp(k), variance(k), var_pop(k), stddev(k), std(k), stddev_samp(k), stddev_pop(k), stddev(amount), var_pop(CAST(k AS STRING)), stddev(DISTINCT k) FROM t GROUP BY 1
SELECT n, var_samp(d), var_pop(d), stddev(e), stddev_pop(e), var_pop(f) FROM t WHERE d IS DISTINCT FROM 1e308 GROUP BY 1
SELECT n DIV 2, var_samp(d), var_pop(d), stddev(e), stddev_pop(e), var_pop(f) FROM t WHERE d IS DISTINCT FROM 1e308 GROUP BY 1
SELECT stddev(0.1D), var_pop(0.1D), skewness(0.1D), kurtosis(0.1D), corr(0.1D, n), covar_pop(0.1D, n), stddev(NULL) FROM t
SELECT stddev(k), var_pop(k), skewness(k), kurtosis(k), corr(k, n), covar_pop(k, n), covar_samp(k, n), regr_count(k, n), regr_sxx(k, n), regr_r2(k, n) FROM t WHERE n < 0
SELECT n % 7, skewness(k), kurtosis(k), skewness(amount), kurtosis(tiny), skewness(DISTINCT k), kurtosis(k) FILTER (WHERE n > 9) FROM t GROUP BY 1
SELECT skewness(x), kurtosis(x), round(skewness(x + 1e9), 6), round(kurtosis(x + 1e9), 6), round(stddev(x + 1e9), 6) FROM VALUES (1), (4), (9), (16), (25) AS v(x)
SELECT n DIV 2, round(skewness(e), 9), round(kurtosis(e), 9) FROM t GROUP BY 1
SELECT n, skewness(e), kurtosis(e) FROM t GROUP BY 1

-- Pairs
SELECT n % 4, corr(k, tiny), covar_pop(k, tiny), covar_samp(k, tiny), regr_slope(k, tiny), regr_intercept(k, tiny), regr_r2(k, tiny), regr_sxx(k, tiny), regr_syy(k, tiny), regr_sxy(k, tiny), regr_count(k, tiny), regr_avgx(k, tiny), regr_avgy(k, tiny) FROM t GROUP BY 1
SELECT n % 2, corr(amount, rate), covar_pop(amount, rate), covar_samp(amount, rate), regr_slope(amount, rate), regr_intercept(amount, rate), regr_r2(amount, rate), regr_sxx(amount, rate), regr_syy(amount, rate), regr_sxy(amount, rate), regr_count(amount, rate), regr_avgx(amount, rate), regr_avgy(amount, rate) FROM t GROUP BY 1
SELECT n DIV 2, corr(e, k), covar_pop(e, k), covar_samp(e, k), regr_slope(e, k), regr_intercept(e, k), regr_r2(e, k), regr_sxx(e, k), regr_syy(e, k), regr_sxy(e, k), regr_count(e, k), regr_avgx(e, k), regr_avgy(e, k) FROM t WHERE n < 50 GROUP BY 1
SELECT n DIV 2, corr(k, e), covar_pop(k, e), covar_samp(k, e), regr_slope(k, e), regr_intercept(k, e), regr_r2(k, e), regr_sxx(k, e), regr_syy(k, e), regr_sxy(k, e), regr_count(k, e), regr_avgx(k, e), regr_avgy(k, e) FROM t WHERE n < 50 GROUP BY 1
SELECT n, corr(k, e), covar_pop(k, e), covar_samp(k, e), regr_slope(k, e), regr_intercept(k, e), regr_r2(k, e), regr_sxx(k, e), regr_syy(k, e), regr_sxy(k, e), regr_count(k, e), regr_avgx(k, e), regr_avgy(k, e) FROM t GROUP BY 1
SELECT corr(1, k), covar_pop(1, k), covar_samp(1, k), regr_slope(1, k), regr_intercept(1, k), regr_r2(1, k), regr_sxx(1, k), regr_syy(1, k), regr_sxy(1, k), regr_count(1, k), regr_avgx(1, k), regr_avgy(1, k) FROM t
SELECT corr(k, 1), covar_pop(k, 1), covar_samp(k, 1), regr_slope(k, 1), regr_intercept(k, 1), regr_r2(k, 1), regr_sxx(k, 1), regr_syy(k, 1), regr_sxy(k, 1), regr_count(k, 1), regr_avgx(k, 1), regr_avgy(k, 1) FROM t
SELECT corr(1, e), covar_pop(1, e), covar_samp(1, e), regr_slope(1, e), regr_intercept(1, e), regr_r2(1, e), regr_sxx(1, e), regr_syy(1, e), regr_sxy(1, e), regr_count(1, e), regr_avgx(1, e), regr_avgy(1, e) FROM t
SELECT corr(e, 1), covar_pop(e, 1), covar_samp(e, 1), regr_slope(e, 1), regr_intercept(e, 1), regr_r2(e, 1), regr_sxx(e, 1), regr_syy(e, 1), regr_sxy(e, 1), regr_count(e, 1), regr_avgx(e, 1), regr_avgy(e, 1) FROM t
SELECT corr(DISTINCT k, tiny) FROM t  -- refused

-- Percentiles
SELECT n % 7, median(k), median(amount), median(rate), median(big), median(f), median(DISTINCT k), median(NULL), median(CAST(k AS STRING)), median(k) FILTER (WHERE b) FROM t GROUP BY 1
SELECT median(x) = 0.45D, percentile(x, 0.3) = 0.31D FROM VALUES (0.1D), (0.8D) AS v(x)
SELECT median(x), percentile(x, 0.25) FROM VALUES (1.25), (2.50) AS v(x)
SELECT n DIV 4, median(d), median(e), percentile(d, 0.3), percentile(e, 0.75) FROM t GROUP BY 1
SELECT n % 7, percentile(k, 0), percentile(k, 1), percentile(amount, 0.9), percentile(tiny, array(0.1, 0.5, 0.99)), percentile(k, '0.2'), percentile(DISTINCT k, 0.3) FROM t GROUP BY 1
SELECT percentile(k, 0.3), percentile(k, array(0.3)), median(k), percentile_approx(k, 0.5), percentile_approx(k, array(0.5)), percentile(k, 0.5, 2), percentile_disc(0.5) WITHIN GROUP (ORDER BY k) FROM t WHERE n < 0
SELECT percentile(k, array()), percentile_approx(k, array()) FROM t
SELECT n % 7, percentile(k, 0.4, n % 4), percentile(e, array(0.2, 0.9), abs(k)) FROM t GROUP BY 1
SELECT percentile(n, 0.5, k) FROM t
SELECT percentile(k, 1.5) FROM t
SELECT percentile(k, NULL) FROM t
SELECT percentile(k, n / 100) FROM t
SELECT n % 7, percentile_cont(0.25) WITHIN GROUP (ORDER BY k), percentile_cont(0.25) WITHIN GROUP (ORDER BY amount DESC), percentile_cont(0) WITHIN GROUP (ORDER BY tiny), percentile_cont(1) WITHIN GROUP (ORDER BY tiny), percentile_disc(0.25) WITHIN GROUP (ORDER BY k), percentile_disc(0.25) WITHIN GROUP (ORDER BY amount DESC), percentile_disc(0) WITHIN GROUP (ORDER BY tiny), percentile_disc(1) WITHIN GROUP (ORDER BY tiny) FROM t GROUP BY 1
SELECT n % 7, percentile_cont(0.3) WITHIN GROUP (ORDER BY e DESC), percentile_disc(0.3) WITHIN GROUP (ORDER BY e DESC), percentile_disc(0.7) WITHIN GROUP (ORDER BY e) FROM t GROUP BY 1
SELECT percentile_disc(0.07) WITHIN GROUP (ORDER BY x), percentile_approx(x, 0.07), percentile(x, 0.07) FROM (SELECT t.n * 3600 + u.n * 60 + v.n AS x FROM t, t AS u, t AS v WHERE t.n < 1) WHERE x < 100
SELECT n % 7, median(dt - due), percentile(dt - due, 0.3), percentile(dt - due, array(0.3, 1)), percentile_cont(0.3) WITHIN GROUP (ORDER BY dt - due), percentile_approx(dt - due, 0.5), percentile_approx(dt - due, array(0.5)) FROM t GROUP BY 1
SELECT n % 7, median(make_ym_interval(0, k)), percentile(make_ym_interval(0, k), 0.3), percentile(make_ym_interval(0, k), array(0.3, 1)), percentile_cont(0.3) WITHIN GROUP (ORDER BY make_ym_interval(0, k)), percentile_approx(make_ym_interval(0, k), 0.5), percentile_approx(make_ym_interval(0, k), array(0.5)) FROM t GROUP BY 1
SELECT median(dt) FROM t
SELECT percentile_cont(0.5) FROM t
SELECT n % 7, percentile_approx(k, 0.5), approx_percentile(amount, array(0, 0.25, 0.9, 1)), percentile_approx(big, 0.8), percentile_approx(e, 0.7), percentile_approx(f, 0.5), percentile_approx(wide, 0.9), percentile_approx(CAST(k AS STRING), 0.5) FROM t GROUP BY 1
SELECT n % 7, percentile_approx(dt, 0.5), percentile_approx(dt, array(0.1, 0.9)), percentile_approx(ts, 0.5), percentile_approx(ts, array(0.1, 0.9)), percentile_approx(CAST(ts AS TIMESTAMP_NTZ), 0.5), percentile_approx(CAST(ts AS TIMESTAMP_NTZ), array(0.1, 0.9)) FROM t GROUP BY 1
SELECT percentile_approx(n, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 1), percentile_approx(n, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 2), percentile_approx(n, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 3), percentile_approx(n, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 5), percentile_approx(n, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 10), percentile_approx(n, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 25), percentile_approx(n, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 100) FROM t
SELECT percentile_approx(n, 0.5, 0) FROM t
SELECT percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)), percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 100), percentile_approx(x % 97, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 1000) FROM (SELECT t.n * 3600 + u.n * 60 + v.n AS x FROM t, t AS u, t AS v WHERE t.n < 2) WHERE x < 5001
SELECT percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)), percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 100), percentile_approx(x % 97, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 1000) FROM (SELECT t.n * 3600 + u.n * 60 + v.n AS x FROM t, t AS u, t AS v WHERE t.n < 2) WHERE x < 6500
SELECT percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)), percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 100), percentile_approx(x % 97, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 1000) FROM (SELECT t.n * 3600 + u.n * 60 + v.n AS x FROM t, t AS u, t AS v WHERE t.n < 4) WHERE x < 12345
SELECT percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)), percentile_approx(x, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 100), percentile_approx(x % 97, array(0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99), 1000) FROM (SELECT t.n * 3600 + u.n * 60 + v.n AS x FROM t, t AS u, t AS v WHERE t.n < 12) WHERE x < 43000

-- Estimates and summaries
SELECT n % 4, approx_count_distinct(s), approx_count_distinct(k), approx_count_distinct(big), approx_count_distinct(d), approx_count_distinct(f), approx_count_distinct(amount), approx_count_distinct(wide), approx_count_distinct(dt), approx_count_distinct(ts), approx_count_distinct(b), approx_count_distinct(bytes), approx_count_distinct(arr), approx_count_distinct(st), approx_count_distinct(NULL), approx_count_distinct(n, 0.2), approx_count_distinct(s, 0.01) FROM t GROUP BY 1
SELECT approx_count_distinct(k) FROM t WHERE n < 0
SELECT approx_count_distinct(k, 0.5) FROM t
SELECT approx_count_distinct(x), approx_count_distinct(x % 350), approx_count_distinct(x, 0.3), approx_count_distinct(x, 0.01) FROM (SELECT t.n * 3600 + u.n * 60 + v.n AS x FROM t, t AS u, t AS v WHERE t.n < 2) WHERE x < 7000
SELECT approx_count_distinct(x) FROM (SELECT t.n * 3600 + u.n * 60 + v.n AS x FROM t, t AS u, t AS v WHERE t.n < 1) WHERE x < 1000
SELECT g.id, approx_count_distinct(x.id * 7 + g.id * 100003) FROM range(90) g JOIN range(3000) x ON x.id < 300 + g.id * 30 GROUP BY 1
SELECT approx_count_distinct(id, 0.1) FROM range(500)  -- strict
SELECT n % 3, histogram_numeric(k, 3), histogram_numeric(CAST(n AS DOUBLE), 4), histogram_numeric(rate, 20), histogram_numeric(dt - due, 20), histogram_numeric(make_ym_interval(k), 3) FROM t GROUP BY 1
SELECT histogram_numeric(dt, 4), histogram_numeric(seen, 4) FROM t
SELECT histogram_numeric(k, 3) FROM t WHERE n < 0
SELECT histogram_numeric(k, 1) FROM t
SELECT n DIV 2, bitmap_construct_agg(abs(k)), bitmap_or_agg(bytes), bitmap_and_agg(bytes) FROM t GROUP BY 1
SELECT bitmap_construct_agg(k) FROM t
SELECT bitmap_construct_agg(k), bitmap_or_agg(bytes), bitmap_and_agg(bytes), vector_sum(array(f)) FROM t WHERE n < 0
SELECT n DIV 5, vector_sum(array(f, CAST(k AS FLOAT))), vector_avg(array(CAST(n / 7 AS FLOAT), CAST(k AS FLOAT))) FROM t GROUP BY 1
SELECT vector_sum(CAST(arr AS ARRAY<FLOAT>)) FROM t

-- Grouping sets
SELECT b, c, grouping(b), grouping(c), grouping_id(), grouping_id(b, c), sum(k), avg(amount), median(k) FROM t GROUP BY CUBE (b, c)
