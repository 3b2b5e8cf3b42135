"""Making a plan, judging it and storing it. Drift checks are plans too."""
