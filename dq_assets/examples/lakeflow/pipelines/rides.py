# Databricks notebook source
# MAGIC %md
# MAGIC # Bike rides
# MAGIC Run it with `dq run`. For a second batch, copy the folders in `next_day` into `landing`, and run it again.

# COMMAND ----------

from pyspark import pipelines as dp
from pyspark.sql import functions as F

landing = spark.conf.get("landing")
longest = int(spark.conf.get("longest_ride_minutes"))

# COMMAND ----------


@dp.table(comment="Rides, as the docks report them.", table_properties={"quality": "bronze"})
def rides_raw():
    return (
        spark.readStream.format("cloudFiles")
        .option("cloudFiles.format", "json")
        .option("cloudFiles.inferColumnTypes", "true")
        .option("cloudFiles.schemaHints", "started_at TIMESTAMP, fare DECIMAL(8,2)")
        .load(f"{landing}/rides")
    )


@dp.table(comment="Each change to a rider's account.", table_properties={"quality": "bronze"})
def riders_raw():
    return (
        spark.readStream.format("cloudFiles")
        .option("cloudFiles.format", "csv")
        .option("cloudFiles.inferColumnTypes", "true")
        .option("header", "true")
        .load(f"{landing}/riders")
    )


# COMMAND ----------

rules = {
    "has_rider": "rider_id IS NOT NULL",
    "plausible_length": f"minutes BETWEEN 1 AND {longest}",
}


@dp.table(private=True, partition_cols=["is_quarantined"])
@dp.expect_all(rules)
def rides_flagged():
    return (
        spark.readStream.table("rides_raw")
        .withColumn("station", F.col("dock.station"))
        .drop("dock", "_rescued_data")
        .withColumn("is_quarantined", F.expr(f"NOT ({' AND '.join(rules.values())})"))
    )


@dp.table(table_properties={"quality": "silver"})
def rides():
    return spark.readStream.table("rides_flagged").filter("is_quarantined = false").drop("is_quarantined")


@dp.table
def rides_invalid():
    return spark.readStream.table("rides_flagged").filter("is_quarantined = true").drop("is_quarantined")


# COMMAND ----------

dp.create_streaming_table("riders", expect_all_or_drop={"has_id": "rider_id IS NOT NULL"})

dp.create_auto_cdc_flow(
    target="riders",
    source="riders_raw",
    keys=["rider_id"],
    sequence_by=F.col("changed_at"),
    apply_as_deletes=F.expr("operation = 'DELETE'"),
    except_column_list=["operation", "_rescued_data"],
    stored_as_scd_type=2,
)

# COMMAND ----------


@dp.materialized_view(comment="Revenue by the plan that each rider had at the time of the ride.")
def revenue_by_plan():
    ride, rider = spark.read.table("rides"), spark.read.table("riders")
    at_the_time = (ride.started_at >= rider["__START_AT"]) & (
        rider["__END_AT"].isNull() | (ride.started_at < rider["__END_AT"])
    )
    return (
        ride.join(rider, (ride.rider_id == rider.rider_id) & at_the_time, "left")
        .groupBy(F.to_date("started_at").alias("day"), F.coalesce("plan", F.lit("none")).alias("plan"))
        .agg(F.count("*").alias("rides"), F.sum("fare").alias("revenue"))
    )
