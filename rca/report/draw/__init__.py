"""Charts and diagrams, as SVG that serves both the page and the PDF."""
