"""A reader for each kind of data file. They find cells: `features` decides what those mean."""
