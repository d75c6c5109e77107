//! A reader of AMD GPU code objects, offload bundles and kernel names.
