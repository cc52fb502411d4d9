"""Objects on S3: their paths, their bytes, and locks made of them. boto3 is imported with the first request."""
