import os

os.environ["TOPHUB_LOCATION"] = "NONE"  # Else relay.build tries a download.
