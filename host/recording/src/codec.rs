//! Values as bytes, by postcard. A launch's shape is written out once in a stretch, and by its number from then on.

use std::sync::Arc;

use cugate_core::Shape;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::input::Input;

/// What tells nearly all shapes apart without reading their names.
type ShapeKey = (u32, [u32; 3], [u32; 3], u64);

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    shapes: FxHashMap<ShapeKey, (usize, Arc<Shape>)>,
    shape_count: usize,
}

impl Encoder {
    #[inline]
    pub fn put(&mut self, value: &impl Serialize) {
        postcard::to_io(value, &mut self.bytes).expect("every stored list knows its length");
    }

    #[inline]
    pub fn put_input(&mut self, input: &Input) {
        self.put(input);
        let (Input::Launch { launch } | Input::LaunchStarted { launch }) = input else { return };
        let shape = &launch.shape;
        let key = (shape.name_hash, shape.grid, shape.block, shape.bytes);
        if let Some(&(number, _)) = self.shapes.get(&key).filter(|(_, known)| known == shape) {
            return self.put(&number);
        }
        self.shape_count += 1;
        self.shapes.insert(key, (self.shape_count, shape.clone()));
        self.put(&(0usize, shape));
    }
}

pub struct Decoder<'a> {
    pub rest: &'a [u8],
    /// Those of the stretch so far.
    pub shapes: &'a mut Vec<Arc<Shape>>,
}

impl Decoder<'_> {
    pub fn get<T: DeserializeOwned>(&mut self) -> Option<T> {
        let (value, rest) = postcard::take_from_bytes(self.rest).ok()?;
        self.rest = rest;
        Some(value)
    }

    pub fn get_input(&mut self) -> Option<Input> {
        let mut input = self.get()?;
        if let Input::Launch { launch } | Input::LaunchStarted { launch } = &mut input {
            launch.shape = match self.get::<usize>()? {
                0 => self.get().inspect(|shape: &Arc<Shape>| self.shapes.push(shape.clone()))?,
                number => self.shapes.get(number - 1)?.clone(),
            };
        }
        Some(input)
    }
}
