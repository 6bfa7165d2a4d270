"""The image build and the service definitions, shared by emulated and real fleets."""
