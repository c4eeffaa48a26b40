"""Multi-information in many dimensions, as what chains of transforms remove."""
