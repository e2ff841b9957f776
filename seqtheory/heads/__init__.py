"""Which attention heads of a language model can become recurrent: `seqtheory attention`."""
