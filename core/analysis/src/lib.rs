//! The allocation ledger, totals and fault diagnosis of hrr-pipe.
