"""The parts of the headline benchmark, which compares wordfleet with Flower and Keras."""
