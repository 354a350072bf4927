"""Every form in which a run is stored, read and written. Nothing here knows of ``Run``."""
