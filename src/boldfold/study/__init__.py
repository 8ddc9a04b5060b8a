"""Settings and stages: the only place that joins the other packages."""
