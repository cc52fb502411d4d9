-- Insurance claims, all made up. After `dq run`, four are held: `dq quarantine list` says why.
-- C6 only waits for its policy. Land a file with P5 in landing/policies. Under `dq ui` the sensors do the rest;
-- otherwise: dq run && dq replay silver.claims && dq run

CREATE OR REFRESH STREAMING TABLE bronze.policies
AS SELECT * FROM STREAM read_files('landing/policies', format => 'csv');

CREATE OR REFRESH STREAMING TABLE bronze.claims
AS SELECT * FROM STREAM read_files('landing/claims', format => 'csv');

CREATE OR REFRESH STREAMING TABLE silver.policies (
  policy_id STRING NOT NULL PRIMARY KEY,
  product STRING NOT NULL,
  cover DECIMAL(12,2) NOT NULL
)
AS SELECT * FROM STREAM(bronze.policies);

CREATE OR REFRESH STREAMING TABLE silver.claims (
  claim_id STRING NOT NULL,
  policy_id STRING NOT NULL,
  paid_amount DECIMAL(12,2),
  status STRING,
  filed_on DATE,
  adjuster STRING COMMENT 'Empty until someone takes the claim.',
  -- A CHECK is stored in the Delta table, so it also stops writers other than this pipeline.
  CONSTRAINT paid_not_negative CHECK (paid_amount >= 0),
  CONSTRAINT filed_once UNIQUE (claim_id),
  CONSTRAINT known_policy FOREIGN KEY (policy_id) REFERENCES silver.policies,
  CONSTRAINT not_a_test EXPECT (status IS DISTINCT FROM 'test') ON VIOLATION DROP ROW,
  CONSTRAINT has_adjuster EXPECT (adjuster IS NOT NULL)
)
COMMENT 'Typed claims, each filed once and on a known policy.'
TBLPROPERTIES ('dq.max_rate' = '0.5')
AS SELECT * FROM STREAM(bronze.claims);

CREATE OR REFRESH MATERIALIZED VIEW gold.paid_by_product (
  CONSTRAINT has_product EXPECT (product IS NOT NULL) ON VIOLATION FAIL UPDATE
)
COMMENT 'Claims, and what has been paid on them, for each product.'
AS SELECT p.product, count(*) AS claims, sum(c.paid_amount) AS paid
FROM silver.claims c LEFT JOIN silver.policies p ON c.policy_id = p.policy_id
GROUP BY p.product;
