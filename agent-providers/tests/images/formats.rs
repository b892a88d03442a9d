//! Telling an image's format and size from its bytes.

use agent_core::message::ImageError;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

#[test]
fn the_content_gives_the_type_and_the_size() {
    for (media_type, bytes) in SAMPLES {
        let image = Image::from_bytes(bytes).unwrap();
        let described = format!("{media_type}, 37x21, {} bytes", bytes.len());
        assert_eq!(image.to_string(), described);
        assert_eq!(Image::new("image/jpg", bytes), image);

        let stored: Image = serde_json::from_value(json!(image)).unwrap();
        assert_eq!(format!("{stored:?}"), format!("Image({described})"));
        let with_trailer = [bytes, b"\xFF\xD8 a video"].concat();
        assert_eq!(
            Image::from_bytes(&with_trailer).unwrap().dimensions(),
            Some((37, 21))
        );
    }
    assert_eq!(
        Image::new("image/heic", b"other").media_type(),
        "image/heic"
    );
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    for (media_type, bytes) in SAMPLES {
        for end in 0..bytes.len() {
            let error = Image::from_bytes(&bytes[..end]).expect_err(media_type);
            assert!(
                end < 16 || error == ImageError::Damaged,
                "{media_type} at {end}: {error}"
            );
        }
    }
}

#[test]
fn the_limits_are_exact() {
    let check =
        |width, height, bytes| Image::from_bytes(&png(width, height, bytes - PNG.len())).map(drop);
    assert_eq!(check(8000, 8000, 3_750_000), Ok(()));
    assert_eq!(check(1, 1, 3_750_001), Err(ImageError::TooManyBytes));
    assert_eq!(check(8001, 1, 1000), Err(ImageError::TooManyPixels));
    assert_eq!(check(1, u32::MAX, 1000), Err(ImageError::TooManyPixels));
    assert_eq!(check(0, 1, 1000), Err(ImageError::Damaged));
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_is_accepted_is_within_the_limits(sample: Index, changes in prop::collection::vec(any::<(Index, u8)>(), 1..6)) {
        let mut bytes = sample.get(&SAMPLES).1.to_vec();
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(image) = Image::from_bytes(&bytes) {
            let (width, height) = image.dimensions().unwrap();
            prop_assert!(width.min(height) > 0 && width.max(height) <= Image::MAX_SIDE);
            prop_assert_eq!(image.byte_count(), bytes.len());
        }
    }
}
