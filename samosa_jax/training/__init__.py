"""SAM, the training step and loop, and prediction over many images, on all local devices."""
