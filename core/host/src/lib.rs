//! Pipeline files and the plugin host of hrr-pipe.
