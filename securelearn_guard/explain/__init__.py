"""Why a row was flagged: contrasts, neighbours and the class map."""
