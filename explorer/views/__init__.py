"""Tables, charts, the HTML report and exports."""
