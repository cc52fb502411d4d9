"""The steps of a DataFrame. Each function takes a node of PySpark's plan, and gives its rows."""
