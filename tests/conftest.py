import os

from hypothesis import HealthCheck, settings

os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
