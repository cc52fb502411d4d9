-- Joins
SELECT o.id, c.name FROM orders o, customers c WHERE o.customer_id = c.id
SELECT c.id, p.id FROM customers c CROSS JOIN products p
SELECT c.id, p.id FROM customers c CROSS JOIN products p ON c.id = p.id
SELECT c.id, p.id FROM customers c JOIN products p
SELECT c.id, p.id FROM customers c LEFT JOIN products p
SELECT c.id, p.id FROM customers c FULL JOIN products p ON c.id < p.stock AND p.id > 3
SELECT c.id, p.id FROM customers c FULL JOIN products p ON c.id = p.id OR c.points = p.stock
SELECT c.id, p.id FROM customers c RIGHT OUTER JOIN products p ON false
SELECT a.id, b.id FROM customers a JOIN customers b ON a.country <=> b.country AND a.id < b.id
SELECT id FROM customers c SEMI JOIN orders o ON c.id = o.qty
SELECT id FROM customers c ANTI JOIN orders o ON c.id = o.qty AND o.amount > c.points
SELECT * FROM customers LEFT SEMI JOIN products USING (id)
SELECT * FROM customers JOIN products USING (id)
SELECT * FROM products FULL JOIN (SELECT id + 5L AS id, name FROM customers) USING (id)
SELECT id, p.id, c.id, p.* FROM products p RIGHT JOIN customers c USING (id)
SELECT id, c.id, o.id FROM products FULL JOIN customers c USING (id) FULL JOIN orders o USING (id)
SELECT * FROM products NATURAL LEFT JOIN customers
SELECT * FROM (SELECT 1 AS a) NATURAL JOIN (SELECT 2 AS b)
SELECT * FROM products JOIN customers USING (name)
SELECT id FROM products JOIN customers ON true
SELECT id FROM products, products
SELECT p.id, c.id, o.id FROM products p LEFT JOIN (customers c JOIN orders o ON c.id = o.customer_id) ON p.id = o.product_id
SELECT p.id, c.id, y.id FROM products p, customers c RIGHT JOIN payments y ON c.id = y.id WHERE y.id > 10
SELECT j.category, j.name FROM (products p JOIN customers c ON p.id = c.id) j
SELECT c.id, o.id FROM customers c JOIN orders o ON c.id = o.customer_id AND o.qty IN (SELECT id FROM products)
SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON c.id = o.customer_id AND o.amount > (SELECT avg(amount) FROM orders)
SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON c.id = o.customer_id AND EXISTS (SELECT 1 FROM payments y WHERE y.order_id = o.id)
SELECT c.id, x.total FROM customers c, LATERAL (SELECT sum(amount) AS total FROM orders WHERE customer_id = c.id) x
SELECT c.id, x.n FROM customers c JOIN LATERAL (SELECT count(*) AS n FROM orders WHERE customer_id = c.id) x ON x.n < 3
SELECT c.id, x.id FROM customers c LEFT JOIN LATERAL (SELECT id FROM orders WHERE customer_id = c.id ORDER BY amount DESC, id LIMIT 2) x
SELECT c.id, x.id FROM customers c LEFT JOIN LATERAL (SELECT id, qty FROM orders WHERE customer_id = c.id) x ON x.qty > c.id
SELECT id, twice, more FROM products, LATERAL (SELECT id * 2 AS twice), LATERAL (SELECT twice + 1 AS more)
SELECT x.n, y.n FROM t x JOIN t y ON x.d = y.e
SELECT x.n, y.n FROM t x JOIN t y ON x.arr = y.other WHERE x.n < 9 AND y.n < 6
SELECT x.n, y.n FROM t x JOIN t y ON x.st = y.st WHERE x.n < 6 AND y.n < 6
SELECT o.id, c.id FROM orders o JOIN customers c ON o.ship_date = c.joined AND o.ordered_at > c.joined
SELECT /*+ BROADCAST(c), REPARTITION(3, o.id) */ o.id /* a /* nested */ note */ FROM orders o JOIN customers c ON o.customer_id = c.id
SELECT c.id, x.own FROM customers c LEFT JOIN LATERAL (SELECT c.id AS own FROM orders WHERE qty = c.id) x
SELECT c.id, x.own FROM customers c LEFT JOIN LATERAL (SELECT c.id AS own) x ON own > 5
SELECT x.id FROM ((SELECT id FROM products) x JOIN (SELECT 1 AS one) y ON id = one)
-- Subqueries
SELECT id FROM products p WHERE id IN (SELECT p.id FROM customers)
SELECT id FROM (SELECT id, 1 / (id - 1) AS bad FROM products) WHERE id > 1 AND bad > 0
SELECT id, (SELECT count(*) FROM orders WHERE customer_id = c.id) FROM customers c
SELECT id, (SELECT count(*) + 1 FROM orders o WHERE o.qty > c.id) FROM customers c
SELECT id, (SELECT category FROM products p WHERE p.id = c.id) FROM customers c
SELECT id, (SELECT id FROM orders WHERE customer_id = c.id) FROM customers c
SELECT (SELECT id FROM products)
SELECT (SELECT id FROM products WHERE id < 0), (SELECT 1) + (SELECT max(id) FROM products), ((SELECT 2))
SELECT (SELECT id, price FROM products LIMIT 1)
SELECT id, (SELECT amount FROM orders WHERE customer_id = c.id ORDER BY id DESC LIMIT 1) FROM customers c
SELECT id, coalesce((SELECT max(amount) FROM orders WHERE customer_id = c.id), 0) / 3 FROM customers c
SELECT id, id IN (SELECT qty FROM orders), id NOT IN (SELECT qty FROM orders), NULL IN (SELECT id FROM orders WHERE id < 0) FROM customers
SELECT id, NOT (id IN (SELECT qty FROM orders) OR is_active), (id IN (SELECT qty FROM orders)) IS NULL FROM customers
SELECT id, EXISTS (SELECT * FROM orders WHERE qty = c.id), CASE WHEN id IN (SELECT id FROM products) THEN 1 END FROM customers c
SELECT id FROM customers WHERE id NOT IN (SELECT qty FROM orders)
SELECT id FROM orders WHERE qty NOT IN (SELECT id FROM products WHERE id > 2)
SELECT id FROM orders WHERE qty NOT IN (SELECT id FROM products WHERE id < 0)
SELECT id FROM customers c WHERE id NOT IN (SELECT qty FROM orders WHERE customer_id = c.id)
SELECT id FROM customers c WHERE id IN (SELECT qty FROM orders WHERE customer_id <> c.id) OR is_active
SELECT id FROM orders WHERE (qty, product_id) IN (SELECT id, id FROM products)
SELECT id FROM orders WHERE (qty, product_id) NOT IN (SELECT id, id FROM products)
SELECT id FROM orders WHERE (qty, product_id) NOT IN (SELECT id, stock FROM products)
SELECT id FROM orders o WHERE (qty, product_id) NOT IN (SELECT id, stock FROM products WHERE id < o.customer_id)
SELECT id, (qty, product_id) IN (SELECT id, stock FROM products) FROM orders
SELECT n FROM t WHERE st IN (SELECT st FROM t WHERE n < 3) AND arr NOT IN (SELECT other FROM t WHERE n < 4)
SELECT n FROM t WHERE d IN (SELECT e FROM t)
SELECT id FROM orders WHERE id IN (SELECT 1 UNION SELECT 2.0) OR id IN ((SELECT 5)) OR id IN (VALUES 7, 8)
SELECT id FROM orders WHERE id IN ((SELECT 5), 6) AND EXISTS (WITH w AS (SELECT 1) SELECT * FROM w)
SELECT id FROM customers c WHERE EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.id AND EXISTS (SELECT 1 FROM payments WHERE order_id = o.id))
SELECT id FROM customers c WHERE NOT EXISTS (SELECT 1 FROM orders WHERE customer_id = c.id GROUP BY status HAVING count(*) > 1)
SELECT id FROM customers c WHERE EXISTS (SELECT max(id) FROM orders WHERE customer_id = c.id)
SELECT id FROM customers c WHERE EXISTS (SELECT id FROM orders WHERE qty = c.id UNION ALL SELECT id FROM products WHERE stock = c.id)
SELECT status, count(*) FROM orders GROUP BY status HAVING count(*) > (SELECT count(*) / 2 FROM products)
SELECT qty, count(*) FROM orders o GROUP BY qty HAVING EXISTS (SELECT 1 FROM products WHERE id = o.qty)
SELECT qty FROM orders o GROUP BY qty HAVING EXISTS (SELECT 1 FROM products WHERE id = max(o.product_id) - 6)
SELECT qty, (SELECT max(price) FROM products WHERE id = o.qty), sum(amount) / (SELECT sum(amount) FROM orders) FROM orders o GROUP BY qty -- lenient
SELECT sum((SELECT max(price) FROM products WHERE id = o.product_id) * qty) FROM orders o
SELECT (SELECT max(category) FROM products WHERE id = o.product_id) AS kind, count(*) FROM orders o GROUP BY 1
SELECT id FROM products ORDER BY abs(id - (SELECT avg(id) FROM products)), id -- ordered
SELECT id, sum(id * (SELECT min(id) + 1 FROM products)) OVER (ORDER BY id) FROM products
SELECT id FROM (SELECT id, price * 2 AS twice FROM products) p WHERE twice > (SELECT max(amount) FROM orders WHERE product_id = p.id AND amount < twice * 0 + 90)
SELECT id FROM products WHERE id = ANY (SELECT qty FROM orders) -- lenient
SELECT id FROM products WHERE id > ALL (SELECT id FROM products WHERE id < 4) -- lenient
-- WITH
WITH a AS (SELECT id FROM products), b AS (SELECT id * 2 AS id FROM a) SELECT * FROM a JOIN b USING (id)
WITH a (x, y) AS (SELECT id, price FROM products) SELECT l.x, r.y FROM a l JOIN a r ON l.x = r.x + 1
WITH a (x) AS (SELECT id, price FROM products) SELECT * FROM a -- lenient
WITH products AS (SELECT id + 1 AS id FROM products) SELECT * FROM products
WITH a AS (SELECT 1 AS x), b AS (WITH a AS (SELECT x + 1 AS x FROM a) SELECT * FROM a) SELECT * FROM a, b
WITH a AS (SELECT 1 AS x), a AS (SELECT 2 AS x) SELECT * FROM a -- lenient
WITH unread AS (SELECT 1 / 0), a (SELECT 2 AS x) SELECT * FROM a
WITH a AS (SELECT * FROM products) SELECT (SELECT count(*) FROM a), (SELECT max(price) FROM a), count(*) FROM a
WITH a AS (SELECT id FROM products) SELECT * FROM a WHERE id < 3 UNION ALL SELECT * FROM a ORDER BY id DESC LIMIT 9 -- ordered
WITH a AS (SELECT id FROM products) (SELECT * FROM a)
WITH a AS (SELECT id, id AS again FROM products) SELECT id FROM a WHERE EXISTS (SELECT 1 FROM a b WHERE b.again = a.id + 1)
WITH a AS (SELECT id FROM products) SELECT id FROM a x ORDER BY id DESC -- ordered
WITH a AS (SELECT id FROM products), b AS (SELECT id FROM a) SELECT id FROM b WHERE EXISTS (SELECT 1 FROM a WHERE a.id = b.id + 1)
WITH a AS (SELECT id FROM products), b AS (SELECT * FROM a), c AS (SELECT * FROM a) SELECT * FROM c JOIN b ON b.id = c.id + 1
WITH a AS (VALUES (1, 'x'), (2, 'y')) SELECT col2 FROM a
SELECT id, (WITH own AS (SELECT amount FROM orders WHERE customer_id = c.id) SELECT max(amount) FROM own) FROM customers c
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 5) SELECT * FROM r
WITH RECURSIVE a AS (SELECT id, id DIV 2 AS up FROM products), r AS (SELECT 1L AS id, 'x' AS path UNION ALL SELECT a.id, path || a.id FROM a JOIN r ON a.up = r.id) SELECT path FROM r
WITH RECURSIVE r (n) AS (VALUES 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT * FROM r x, r y
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 150) SELECT count(*) FROM r
WITH RECURSIVE r (n) MAX RECURSION LEVEL 3 AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT count(*) FROM r
WITH RECURSIVE r (n) MAX RECURSION LEVEL 3 AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT count(*) FROM r
WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n % 3 + 1 FROM r) SELECT * FROM r -- lenient
WITH RECURSIVE a AS (SELECT * FROM b), b AS (SELECT * FROM a) SELECT * FROM a
-- Set operations
SELECT 10 UNION ALL SELECT '9' ORDER BY 1 -- ordered
SELECT 1.5, NULL, DATE '2024-01-01', array(1), 1F UNION ALL SELECT 100, 'a', TIMESTAMP '2024-01-01 10:00', array(1.5), 1
SELECT 1 UNION SELECT true
SELECT 1 UNION SELECT 1, 2
SELECT 1 UNION ALL SELECT 'x'
SELECT 1 UNION ALL SELECT '2' UNION ALL SELECT 2.5
SELECT '1.0' UNION SELECT '1' UNION SELECT 1.5
SELECT 9007199254740993 UNION ALL SELECT 0.5 UNION ALL SELECT 1F
SELECT wide FROM t WHERE n < 6 UNION ALL SELECT CAST(1 AS DECIMAL(38,2)) UNION ALL SELECT 1D
SELECT named_struct('a', 1) AS s UNION ALL SELECT named_struct('b', 2.5) -- lenient
SELECT m FROM t UNION SELECT m FROM t
SELECT qty FROM orders INTERSECT ALL SELECT product_id FROM orders
SELECT qty FROM orders EXCEPT ALL SELECT product_id FROM orders
SELECT qty FROM orders MINUS SELECT stock FROM products
SELECT qty FROM orders MINUS ALL SELECT stock FROM products
SELECT qty, status FROM orders INTERSECT DISTINCT SELECT product_id, status FROM orders
SELECT 1 UNION SELECT 2 INTERSECT SELECT 3 UNION DISTINCT SELECT 4 EXCEPT SELECT 4
SELECT id FROM products EXCEPT (SELECT 1 UNION SELECT 2) EXCEPT SELECT 3
SELECT id FROM products EXCEPT SELECT 1 UNION ALL SELECT 2 INTERSECT SELECT 2 ORDER BY id DESC LIMIT 7 -- ordered
(SELECT id FROM products ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM orders ORDER BY id DESC LIMIT 2) ORDER BY -id -- ordered
(SELECT id FROM products) ORDER BY id DESC LIMIT 2 -- ordered
((SELECT id FROM products ORDER BY id LIMIT 3)) ORDER BY id DESC -- ordered
SELECT count(*) FROM (SELECT status, qty FROM orders UNION SELECT category, id FROM products)
SELECT d FROM t UNION SELECT e FROM t
SELECT d FROM t INTERSECT SELECT -e FROM t
SELECT arr, st FROM t EXCEPT SELECT other, st FROM t
VALUES 1, 2 UNION ALL VALUES (3)
TABLE products
TABLE products UNION ALL TABLE products ORDER BY id LIMIT 2
SELECT id FROM (TABLE products) p WHERE id IN (SELECT id FROM (TABLE customers))
FROM products SELECT id, price WHERE id > 2
FROM products
-- GROUP BY
SELECT upper(status), count(*) FROM orders GROUP BY UPPER(orders.status)
SELECT qty + 1 AS more, (qty + 1) * 2, count(*) FROM orders GROUP BY more
SELECT qty % 2 AS qty, count(*) FROM orders GROUP BY qty
SELECT qty > 1 AND is_gift AND true, count(*) FROM orders GROUP BY qty > 1 AND is_gift
SELECT status || '-' || qty, count(*) FROM orders GROUP BY status || '-', qty
SELECT 'all', 5, count(*) FROM orders GROUP BY 1, 2
SELECT 'all' AS tag, count(*) FROM orders WHERE id < 0 GROUP BY tag
SELECT 'x', status, sum(qty) + 1, qty > 1 FROM orders GROUP BY ALL
SELECT 'x', count(*) FROM orders WHERE id < 0 GROUP BY ALL
SELECT 'x' FROM orders GROUP BY ALL
SELECT qty, qty + count(*) FROM orders GROUP BY ALL
SELECT qty + count(*) FROM orders GROUP BY ALL
SELECT * FROM products GROUP BY ALL
SELECT status, qty FROM orders GROUP BY status
SELECT count(*) FROM orders GROUP BY 1
SELECT status FROM orders GROUP BY 2
SELECT count(*), sum(qty), max(status) FROM orders WHERE id < 0
SELECT 1 FROM (SELECT count(*) FROM orders)
SELECT status, qty, count(*) FROM orders GROUP BY (status, qty) -- lenient
SELECT st.x, count(*) FROM t GROUP BY st
SELECT st.x, arr[0], count(*) FROM t WHERE n % 8 <> 1 GROUP BY st.x, arr[0]
SELECT d, count(*) FROM t GROUP BY d
SELECT CAST(d AS STRING), count(*) FROM (SELECT -d AS d FROM t WHERE d = 0) GROUP BY d
SELECT array(e), named_struct('f', f), count(*) FROM t GROUP BY 1, 2
SELECT m, count(*) FROM t GROUP BY m
SELECT count(*) FROM (VALUES map('a', 1, 'b', 2), map('b', 2, 'a', 1)) GROUP BY col1
SELECT status, is_gift, sum(qty), grouping(status), grouping_id() FROM orders GROUP BY ROLLUP (status, is_gift)
SELECT status, is_gift, count(status), max(is_gift), grouping_id(status, is_gift) FROM orders GROUP BY status, is_gift WITH CUBE
SELECT status, count(*), grouping__id FROM orders GROUP BY status WITH ROLLUP
SELECT status, is_gift, qty, count(*) FROM orders GROUP BY status, ROLLUP ((is_gift, qty)), CUBE (status)
SELECT status, is_gift, count(*) FROM orders GROUP BY GROUPING SETS (status, (status), (), ROLLUP (is_gift))
SELECT status, is_gift, qty, count(*), grouping_id() FROM orders GROUP BY is_gift, status GROUPING SETS ((status), ()) -- lenient
SELECT status, is_gift, count(*), grouping_id() FROM orders GROUP BY is_gift, status GROUPING SETS ((status), ())
SELECT status, is_gift, count(*), grouping_id() FROM orders GROUP BY GROUPING SETS ((status), ()), is_gift
SELECT coalesce(status, 'all') AS s, qty % 2 AS odd, count(*) FROM orders GROUP BY ROLLUP (status, odd) HAVING grouping(status) = 0 ORDER BY grouping_id(), 1, 2, 3 -- lenient
SELECT upper(status), count(*) FROM orders GROUP BY ROLLUP (1)
SELECT status, count(*) FROM orders WHERE id < 0 GROUP BY ROLLUP (status)
SELECT count(*) FROM orders WHERE id < 0 GROUP BY GROUPING SETS (())
SELECT count(*) FROM orders GROUP BY GROUPING SETS ((), ())
SELECT grouping(status) FROM orders GROUP BY status
SELECT qty + 1, sum(qty + 1), count(qty + 1) FROM orders GROUP BY ROLLUP (qty + 1)
SELECT 5 AS k, 5 + count(*), count(*) FROM orders GROUP BY ROLLUP (k) -- refused
SELECT status, transform(collect_list(1), x -> x + length(status)) FROM orders GROUP BY status
SELECT qty > 1, qty IN (1, 2), count(*) FROM orders GROUP BY GROUPING SETS (qty > 1, (qty > 1, qty IN (1, 2)), CUBE (qty IN (1, 2)))
-- HAVING, QUALIFY and DISTINCT
SELECT status, sum(qty) AS total FROM orders GROUP BY status HAVING total > 10 AND max(amount) > 0
SELECT status, sum(qty) AS qty FROM orders GROUP BY status HAVING qty > 10 AND sum(qty) < 30
SELECT qty * 2 AS qty FROM orders GROUP BY qty HAVING qty > 3
SELECT count(*) FROM orders o GROUP BY qty % 2, status HAVING qty % 2 = 1 AND o.status > ''
SELECT 1 FROM orders HAVING count(*) > 100
SELECT 1 FROM orders HAVING true
SELECT status FROM orders GROUP BY status HAVING qty > 1
SELECT status, sum(count(*)) OVER () FROM orders GROUP BY status HAVING count(*) > 5
SELECT id, rank() OVER (PARTITION BY status ORDER BY qty) AS place FROM orders QUALIFY place = 1 AND amount > 0
SELECT status, sum(qty) AS total FROM orders GROUP BY status QUALIFY rank() OVER (ORDER BY total DESC) < 3
SELECT id, rank() OVER (ORDER BY amount) AS qty FROM orders QUALIFY qty = 1 AND rank() OVER (ORDER BY id) > 0
SELECT id, -qty AS qty FROM orders QUALIFY row_number() OVER (ORDER BY qty, id) <= 8
SELECT status, sum(qty) AS qty FROM orders GROUP BY status QUALIFY rank() OVER (ORDER BY sum(qty)) < 3 -- lenient
SELECT DISTINCT status FROM orders QUALIFY row_number() OVER (ORDER BY id) < 6
SELECT DISTINCT status, qty > 1 FROM orders ORDER BY qty > 1, upper(status), 1 -- lenient
SELECT DISTINCT status FROM orders ORDER BY qty
SELECT DISTINCT count(*), 1 FROM orders GROUP BY qty
SELECT DISTINCT status, count(*) OVER (PARTITION BY status) FROM orders
SELECT DISTINCT e, st FROM t
SELECT DISTINCT m FROM t -- lenient
SELECT ALL qty FROM orders
SELECT DISTINCT(qty), status FROM orders
-- ORDER BY and LIMIT
SELECT -id AS id FROM products ORDER BY id -- ordered
SELECT -id AS id FROM products ORDER BY products.id -- ordered
SELECT -id AS id FROM products ORDER BY id + 0 -- ordered
SELECT id FROM products ORDER BY price DESC NULLS FIRST, 1 -- ordered
SELECT id, id FROM products ORDER BY id DESC -- ordered
SELECT category, stock FROM products ORDER BY ALL DESC -- ordered
SELECT category, stock FROM products ORDER BY ALL NULLS LAST -- ordered
SELECT status FROM orders GROUP BY status ORDER BY sum(amount), count(*) -- ordered
SELECT status, sum(qty) AS qty FROM orders GROUP BY status ORDER BY max(qty), status -- lenient
SELECT id FROM products ORDER BY row_number() OVER (ORDER BY price, id) DESC -- lenient
SELECT id FROM products ORDER BY 'a', NULL, 1.0, id DESC -- ordered
SELECT id FROM products ORDER BY (1) DESC -- ordered
SELECT id FROM products ORDER BY 0
SELECT n FROM t ORDER BY d, n -- ordered
SELECT n FROM t ORDER BY arr DESC, st, n -- ordered
SELECT n FROM t ORDER BY s, bytes, n -- ordered
SELECT * FROM (SELECT id FROM products ORDER BY price DESC, id) LIMIT 3 -- ordered
SELECT id FROM products ORDER BY id LIMIT 1 + 1 OFFSET length('abc') -- ordered
SELECT id FROM products ORDER BY id LIMIT ALL OFFSET 6 -- ordered
SELECT id FROM products ORDER BY id OFFSET 6 -- ordered
SELECT id FROM products LIMIT 0
SELECT id FROM products LIMIT -1
SELECT id FROM products DISTRIBUTE BY category SORT BY id
SELECT id FROM products CLUSTER BY id
-- Aliases and stars
SELECT id * 2 AS a, a + 1 AS b, a * b FROM products
SELECT id * 2 AS id, id + 1 FROM products
SELECT 1 AS a, 2 AS a, a
SELECT status, sum(qty) AS total, total * 2 AS twice, rank() OVER (ORDER BY twice) FROM orders GROUP BY status -- lenient
SELECT row_number() OVER (ORDER BY id) AS place, sum(place) OVER (ORDER BY place) FROM products -- lenient
SELECT named_struct('x', id) AS own, own.x FROM products
SELECT r = again FROM (SELECT rand() AS r, r AS again FROM products)
SELECT id * 2 AS twice FROM products WHERE twice > 4 -- lenient
SELECT * EXCEPT (price, Stock) FROM products
SELECT p.* EXCEPT (p.id), c.name FROM products p JOIN customers c ON p.id = c.id
SELECT * EXCEPT (st.x) FROM (SELECT n, st FROM t WHERE n < 5)
SELECT * EXCEPT (nothing) FROM products
SELECT st.*, t.st.*, t.st.x FROM t
SELECT item.* FROM (SELECT explode(array(named_struct('a', 1, 'b', 'x'))) AS item)
SELECT struct(*), struct(p.*), count(*) OVER () FROM products p
SELECT count(id, price), count(DISTINCT *) FROM products
SELECT ID, Products.Price, `category` FROM PRODUCTS
SELECT `a b`, `a.b`, `x``y`, `é` FROM (SELECT 1 `a b`, 2 `a.b`, 3 `x``y`, 4 `É`)
SELECT _0, _1, c0, c1 FROM (SELECT 1 AS _1, 2 AS _0, 3 AS c1, 4 AS c0) ORDER BY c0
SELECT b FROM products AS p (a, b, c, d, e)
SELECT a FROM (SELECT 1 AS a, 1 AS a)
SELECT a FROM (SELECT id AS a, id AS a FROM products) -- lenient
SELECT IDENTIFIER('id'), IDENTIFIER('p.price') FROM IDENTIFIER('prod' || 'ucts') p
SELECT IDENTIFIER('id') FROM IDENTIFIER('products')
SELECT struct(amount * 2 twice, 'x' c, NULL d, qty `e f`, id date, CASE WHEN is_gift THEN 1 END, qty DIV id) FROM orders
SELECT struct(sum(qty) OVER w, sum(qty) OVER w total, struct(id a) b, *) FROM orders WINDOW w AS (ORDER BY id)
SELECT struct(like(status, 'p%')), struct((SELECT max(id) m FROM customers)) FROM orders
WITH struct(a) AS (SELECT 1) SELECT * FROM struct, (SELECT 2) AS struct(b), VALUES (3) struct(c)
SELECT struct(id FROM orders)
SELECT struct(DISTINCT id) FROM orders
-- Names that are keywords or functions
SELECT date, first, last, filter, range, value, year, timestamp, count, key, rows, index, comment FROM (SELECT 1 date, 2 first, 3 last, 4 filter, 5 range, 6 value, 7 year, 8 timestamp, 9 count, 10 key, 11 rows, 12 index, 13 comment)
SELECT window, left, right, end, user, interval, order, group, table, desc FROM (SELECT 1 AS window, 2 AS left, 3 AS right, 4 AS end, 5 AS user, 6 AS interval, 7 AS order, 8 AS group, 9 AS table, 10 AS desc)
SELECT x.from, x.select, x.end, x.order, x.left, x.current_date, x.true FROM (SELECT 1 AS from, 2 AS select, 3 AS end, 4 AS order, 5 AS left, 6 AS current_date, 7 AS `true`) x
SELECT current_date, current_user FROM (SELECT 1 AS current_date, 2 AS current_user)
SELECT values, limit, offset, partition, row, to, like, all, any, default, out, map, array FROM (SELECT 1 AS values, 2 AS limit, 3 AS offset, 4 AS partition, 5 AS row, 6 AS to, 7 AS like, 8 AS all, 9 AS any, 10 AS default, 11 AS out, 12 AS map, 13 AS array)
SELECT CASE WHEN start < end THEN end ELSE start END, end - start FROM (SELECT 1 AS start, 2 AS end) WHERE end > 1 ORDER BY end
SELECT interval + 1, interval * 2, date + 1, if, left(if, 1), max(interval) OVER () FROM (SELECT 1 AS interval, 2 AS date, 'ab' AS if) WHERE interval > 0
SELECT count(*) FROM (SELECT 1 AS window, 2 AS order, 3 AS group) GROUP BY window, order, group ORDER BY order
SELECT date.id, first.a FROM products date JOIN (SELECT 1) first (a) ON (date.id = first.a)
WITH range (a) AS (SELECT 1), count (b) AS (SELECT 2) SELECT * FROM range, count
SELECT * FROM (VALUES (1, 2)) log (a, b) JOIN products AS date (a, c, d, e, f) USING (a)
SELECT id FROM products WHERE (id) IN (1, 2) AND (NOT (id = 1) OR (id) BETWEEN (0) AND (1)) AND category LIKE ('f%') OR (id) DIV (2) = 4
SELECT CASE (id) WHEN (1) THEN (2) ELSE (3) END, id NOT IN (1), like(category, 'f%'), 1 - (2), if((id > 1), (1), (2)) FROM products
SELECT id FROM products WHERE NOT like(category, 'f%') AND true = rlike(category, 'o') ORDER BY like(category, '%s'), id
SELECT sum(id) FILTER (WHERE (id > 1)) OVER (PARTITION BY (category) ORDER BY (id)) FROM products
SELECT CAST(1 AS DECIMAL(5)), 1::decimal(4, 1), CAST(array(1) AS ARRAY<DECIMAL(4,1)>), CAST(map(1, 2) AS MAP<DECIMAL(3), VARCHAR(2)>), decimal(5), char(65)
SELECT CAST(struct(1, 2) AS STRUCT<a DECIMAL(4), date: CHAR(3)>), CAST(array(array(1)) AS ARRAY<ARRAY<BIGINT>>), array(char(65), char(66))
SELECT map < 2, array < 1 FROM (SELECT 1 AS map, 2 AS array)
SELECT 1 AS 1st, 2 AS a1, 3 3d_model
-- Generators
SELECT id, explode(labels) FROM orders
SELECT id, explode_outer(labels) AS label, upper(label) FROM orders
SELECT posexplode(labels) AS (at, label), id FROM orders ORDER BY id, at LIMIT 7 -- ordered
SELECT explode(array(1, 2)), explode(array('a', 'b'))
SELECT explode(array(array(1, 2), array(3))) AS a, explode(a)
SELECT explode(m) FROM t
SELECT n, explode_outer(m) FROM t
SELECT status, explode(array(min(qty), max(qty))) FROM orders GROUP BY status
SELECT id, explode(labels), count(*) OVER (), row_number() OVER (ORDER BY id) * 0 FROM orders
SELECT explode(array(id, lag(id) OVER (ORDER BY id))) FROM products -- lenient
SELECT DISTINCT explode(labels) FROM orders
SELECT count(*) FROM (SELECT explode(labels) FROM orders)
SELECT id FROM (SELECT id, explode(labels) FROM orders) UNION ALL SELECT 1
SELECT explode(labels) AS label, count(*) FROM orders GROUP BY label
SELECT 1 + explode(array(1))
SELECT id, l.label FROM orders LATERAL VIEW explode(labels) l AS label WHERE label <> 'web'
SELECT id, col FROM orders LATERAL VIEW OUTER explode(labels) l
SELECT id, label FROM orders LATERAL VIEW explode(labels) l label
SELECT id, at, label, k, v FROM orders LATERAL VIEW posexplode(labels) AS at, label LATERAL VIEW explode(map(at, label)) e AS k, v
SELECT id, e.* FROM products LATERAL VIEW inline(array(struct(id AS a, price AS b))) e
SELECT * FROM products LATERAL VIEW stack(2, 'id', id, 'stock', int(stock)) s AS what, amount
SELECT o.id, name, label FROM orders o JOIN customers c ON o.customer_id = c.id LATERAL VIEW explode(labels) AS label
SELECT o.id, label, p.id FROM orders o LATERAL VIEW explode(labels) l AS label JOIN products p ON length(label) = p.id -- lenient
SELECT label, count(*) FROM orders LATERAL VIEW explode(labels) AS label GROUP BY label
SELECT id, label FROM orders, LATERAL explode(labels) AS l (label)
SELECT id, l.* FROM orders LEFT JOIN LATERAL posexplode(labels) l ON pos > 0
SELECT id, col FROM orders JOIN LATERAL explode(labels) ON col > 'b'
SELECT id, col FROM products FULL JOIN explode(array(1, 20)) ON id = col
SELECT * FROM explode(array(1, 2)) AS e (x) JOIN explode_outer(array()) ON true
SELECT * FROM explode(collection => array(1, 2))
SELECT * FROM range(3)
SELECT r.id, x FROM range(10, 0, -4) r, range(1, 3, 1, 2) AS s (x)
SELECT id, (SELECT sum(col) FROM explode(array(p.id, p.stock))) FROM products p
SELECT window.start, window.end, count(*) FROM orders GROUP BY window(ordered_at, '1 day')
SELECT window(ordered_at, '2 hours', '1 hour').start, status, sum(qty) FROM orders GROUP BY window(ordered_at, '2 hours', '1 hour'), status
SELECT window(ordered_at, '1 week') AS w, count(*) FROM orders GROUP BY w
SELECT session_window.start, session_window.end, is_gift, count(*) FROM orders GROUP BY is_gift, session_window(ordered_at, '1 hour')
SELECT session_window(ordered_at, '30 minutes'), status, sum(qty) FROM orders GROUP BY session_window(ordered_at, '30 minutes'), status
-- VALUES
VALUES (1, 'a'), (2.5, NULL)
VALUES 1, 2, 3 ORDER BY col1 DESC LIMIT 2 -- ordered
SELECT * FROM VALUES (1, 'a'), (2, 'b') AS v (n, s) WHERE n > 1
SELECT v.col1 FROM VALUES 1, 2 v JOIN products ON col1 = id
SELECT n FROM VALUES 1, -2, abs(3) AS v (n) WHERE n > 0
SELECT a, b FROM VALUES (1 AS a, array(1) AS b), (2, array())
SELECT * FROM (VALUES (1 + 1, upper('a')), (CAST('3' AS INT), 'b')) v (n, s)
SELECT * FROM VALUES (1), ('2') -- lenient
SELECT * FROM VALUES (1, 2), (3)
SELECT * FROM VALUES (NULL), (NULL)
SELECT * FROM VALUES struct(1, 'a'), struct(2, 'b')
SELECT * FROM VALUES (named_struct('a', 1, 'b', 2)), (named_struct('a', 3, 'b', 4))
SELECT 1 WHERE false
SELECT count(*), max(1)
-- PIVOT and UNPIVOT
SELECT * FROM (SELECT status, is_gift, amount FROM orders) PIVOT (sum(amount) FOR status IN ('new', 'paid' AS done, 'none'))
SELECT * FROM (SELECT status, qty FROM orders) PIVOT (count(*) FOR qty IN (1, 12, NULL))
SELECT `1_n`, `2_top` FROM (SELECT status, qty, ship_date FROM orders) PIVOT (count(*) AS n, max(ship_date) top FOR qty IN (1, 2))
SELECT * FROM (SELECT status, is_gift, qty, product_id FROM orders) PIVOT (sum(qty) + 1 FOR (status, is_gift) IN (('paid', true) AS a, ('new', false)))
SELECT * FROM (SELECT status, qty FROM orders) PIVOT (avg(qty) FOR status IN ('new', 'paid'))
SELECT id, food FROM products PIVOT (first(price) FOR category IN ('food')) WHERE food > 0
SELECT * FROM (SELECT id, stock, id * 2 AS twice FROM products) UNPIVOT (amount FOR what IN (stock, twice AS double))
SELECT u.id, u.what, u.amount FROM products UNPIVOT INCLUDE NULLS (amount FOR what IN (price, stock, rating)) u
SELECT * FROM products UNPIVOT EXCLUDE NULLS ((a, b) FOR what IN ((id, price) AS first, (stock, rating)))
SELECT * FROM products UNPIVOT (amount FOR what IN (category, price))
SELECT * FROM (SELECT status, qty, id FROM orders) PIVOT (max(array(qty))[0] FOR status IN ('paid', 'new'))
-- TABLESAMPLE
SELECT count(*) FROM orders TABLESAMPLE (3 ROWS)
SELECT count(o.id) FROM orders TABLESAMPLE (100 PERCENT) o
SELECT count(*) FROM (SELECT * FROM orders) TABLESAMPLE (0 PERCENT)
SELECT count(*) FROM orders TABLESAMPLE (BUCKET 4 OUT OF 4)
SELECT count(*) FROM orders TABLESAMPLE (50 PERCENT) REPEATABLE (1) -- refused
-- Pipes
FROM orders |> WHERE qty > 1 |> SELECT id, amount * qty AS total |> ORDER BY total DESC, id |> LIMIT 3 -- ordered
FROM orders |> AGGREGATE sum(amount) AS total, count(*) GROUP BY status, qty > 1 AS many |> WHERE total > 0
FROM orders |> AGGREGATE max(qty)
WITH a AS (TABLE products) FROM orders o |> JOIN a ON o.product_id = a.id |> EXTEND 1 AS one |> SELECT o.id, a.price, one;
FROM orders |> AGGREGATE GROUP BY status
FROM products |> EXTEND price * 2 AS twice |> SET id = id + 1, stock = id |> DROP rating, category
FROM products |> AS p |> JOIN customers c ON p.id = c.id |> WHERE c.is_active |> SELECT p.id, c.name
FROM products p |> WHERE p.id > 1 |> ORDER BY p.id |> LIMIT 2 |> SELECT p.price
FROM products |> LIMIT 0 |> SELECT id |> UNION ALL SELECT 1 |> SELECT DISTINCT id + 1
SELECT id FROM products |> SELECT id, row_number() OVER (ORDER BY id DESC) AS place |> WHERE place < 3
TABLE products |> SELECT category, stock |> PIVOT (sum(stock) FOR category IN ('food', 'toys'))
SELECT * FROM (FROM products |> ORDER BY id |> LIMIT 4 |> WHERE id > 2 |> SELECT id)
-- Operators
SELECT 1 + 2 * 3 - 4 / 2 % 3, 7 DIV 2 * 2, 2 * 7 DIV 2, -2 * -3, - - 1, +1, 1 - -1, 2 * 7 % 4, 7 % 4 * 2, 1 + 7 % 4
SELECT 1 | 2 & 4, 1 ^ 3 & 2, 1 | 1 ^ 1, 1 << 2 + 1, 6 & 3 << 1, ~1 + 1, 1 + 1 & 2
SELECT 1 || 2 * 3, 1 + 2 || 3, 'a' || 'b' = 'ab', '1' || '2' + 3
SELECT -8 >> 1, -8 >>> 28, -8L >>> 60, 64 >>> 1 + 1 >> 1
SELECT 1 == 1, 1 != 2, 1 !> 2, 1 !< 2, !true, ! false AND false, NOT 1 = 2, NOT NULL IS NULL
SELECT 1 < 2 = true, 1 = 1 <=> true, true = 1 < 2 -- lenient
SELECT 1 < 2 = true, 1 = 1 <=> true, 1 = 2 IS NULL, 1 = 2 IN (false), 1 < 2 BETWEEN false AND true
SELECT true OR true AND false, NOT false AND false, 2 BETWEEN 1 AND 3 AND false, NOT 2 IN (1), NOT 'a' LIKE 'b'
SELECT 1 + NULL IS NULL, 1 = NULL IS NOT NULL, 1 = 1 IS DISTINCT FROM false, true IS DISTINCT FROM 1 = 1, 1 & 1 = 1
SELECT -1::string::int, - id::bigint, 2 * '3'::int, -array(1)[0] FROM products
SELECT 'a' NOT LIKE 'b', 'a' NOT RLIKE 'b', 'a' REGEXP 'a', 'A' NOT ILIKE 'a', 'a' LIKE ANY ('b', 'a'), 'a' NOT LIKE ALL ('b', 'c'), 'a' LIKE SOME ('a')
SELECT 1;
SELECT X 'F0', zip_with(array(1), array('a'), (x, y) -> (y, x))
SELECT raise_error('no')
SELECT assert_true(id > 0), id FROM products UNION ALL SELECT assert_true(true), 0
SELECT id FROM products WHERE category COLLATE UTF8_LCASE = 'FOOD' -- refused
SELECT explode(sequence((SELECT trunc(min(ship_date), 'MM') FROM orders), (SELECT max(ship_date) FROM orders), INTERVAL 1 MONTH))
SELECT id, try_divide(amount, (SELECT sum(amount) FROM orders)) FROM orders
SELECT 1 + qty, amount * qty, count(*) FROM orders GROUP BY qty + 1, qty * amount
WITH c AS (SELECT qty, amount / qty AS each FROM orders), d AS (SELECT * FROM c) SELECT (SELECT count(*) FROM d), max(each) FROM d WHERE qty > 0
SELECT sort_array(collect_set((SELECT max(name) FROM customers c WHERE c.id = o.qty))) FROM orders o
SELECT fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx + fx FROM payments
SELECT * EXCEPT (_rescued_data) FROM products -- lenient
