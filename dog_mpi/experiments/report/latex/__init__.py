"""Tables that pdflatex sets without any package, and that fit its page."""
