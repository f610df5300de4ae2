"""What BCFW may add to the published algorithm. None of it touches the certificate."""
