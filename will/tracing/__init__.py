"""Element-by-element maths as data: recorded, differentiated, or parsed from a formula."""
