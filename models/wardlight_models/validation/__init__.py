"""A bundle judged on a site's own patients, and recalibrated to them."""
