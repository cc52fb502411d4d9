"""Where the rows and the columns of a query come from."""
