//! The mapper's promises, and node selection, on uneven switches, tori with empty places, and nodes
//! that differ.

mod placing;
mod random;
mod selecting;
