//! Composes the body of an apply from the declared object, the live one, its managers and the rules.
//!
//! `walk` visits each field. `composer` decides about a declared field, `ignored` about an ignored one, and `shared`
//! about an atomic value that has some of each. `release` finds the fields that we stop sending.

mod composer;
mod field_cursor;
mod ignored;
mod order;
mod pairing;
mod release;
mod shared;
mod walk;

pub(crate) use composer::{Composer, Evidence, KeepLive, Settings};
pub(crate) use field_cursor::FieldCursor;
pub(crate) use ignored::dropped_among;
pub(crate) use pairing::pair;
pub(crate) use release::release;
pub(crate) use walk::compose_object;
