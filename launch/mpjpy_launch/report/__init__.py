"""`mpjpy report`: the table and the picture of a trace."""
