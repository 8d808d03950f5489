"""What a model is asked: strategies, their templates, and worked examples."""
