"""Pipeline files in Lakeflow's and Fabric's SQL, as the calls that the decorators would have recorded."""
