"""What the report says, as blocks that each format lays out."""
