from tests.servers import postgres, s3, valkey  # noqa: F401
