"""What a change did to rows, columns and classes."""
