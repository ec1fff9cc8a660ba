"""Getting a patient's record: from a hook's prefetch where it is complete, else over REST."""
