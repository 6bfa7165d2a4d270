"""Detection of conversations in text files by their structure, whatever program wrote them."""
