//! Pictures, and scaling them to a size that every provider takes.

use std::borrow::Cow;
use std::io::Cursor;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Rgba, RgbaImage, imageops};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::executor::unblock;

/// Anthropic's limit for a request with more than 20 images, in pixels.
const MAX_SIDE: u32 = 2000;
/// Groq's limit, which is 4 MB of base64.
const MAX_SENT_BYTES: usize = 3_000_000;
const JPEG_QUALITIES: [u8; 3] = [85, 60, 30];

/// A picture for the model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes in base64.
    pub data: String,
}

impl Image {
    pub(crate) const MAX_BYTES: u64 = 50 << 20;

    /// Reads a PNG, JPEG, GIF or WebP file of up to 50 MiB.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&crate::files::read(path, Self::MAX_BYTES)?).at(path)
    }

    /// Takes the bytes of a PNG, JPEG, GIF or WebP file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        use image::ImageFormat::{Gif, Jpeg, Png, WebP};
        let Ok(format @ (Png | Jpeg | Gif | WebP)) = image::guess_format(bytes) else {
            return Err(Error::new("is not a PNG, JPEG, GIF or WebP image"));
        };
        Ok(Self { media_type: format.to_mime_type().into(), data: BASE64_STANDARD.encode(bytes) })
    }

    /// Scales down those that are too large, on another thread.
    pub(crate) async fn fit_all(images: Vec<Self>) -> Result<Vec<Self>> {
        if images.is_empty() {
            return Ok(images);
        }
        unblock(move || images.iter().map(|image| Ok(image.fitted()?.into_owned())).collect()).await
    }

    /// The picture at a size that every provider takes. What is no picture to us is left for the server to judge.
    pub(super) fn fitted(&self) -> Result<Cow<'_, Self>> {
        let bytes = BASE64_STANDARD.decode(&self.data).unwrap_or_default();
        let Ok(format) = image::guess_format(&bytes) else { return Ok(Cow::Borrowed(self)) };
        let reader = || ImageReader::with_format(Cursor::new(bytes.as_slice()), format);
        let (width, height) = reader().into_dimensions().unwrap_or_default();
        if width.max(height) > MAX_SIDE || bytes.len() > MAX_SENT_BYTES {
            let scaled = scale(reader())
                .context(format_args!("cannot scale an image of {width} by {height} pixels"))?;
            Self::from_bytes(&scaled).map(Cow::Owned)
        } else if self.media_type != format.to_mime_type() {
            Ok(Cow::Owned(Self { media_type: format.to_mime_type().into(), data: self.data.clone() }))
        } else {
            Ok(Cow::Borrowed(self))
        }
    }

    pub(crate) fn digest(&self) -> String {
        crate::text::digest(self.data.as_bytes())
    }

    pub(super) fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

/// A photograph stays a JPEG. Anything else becomes a PNG, which keeps text sharp, if that is small enough.
fn scale(reader: ImageReader<Cursor<&[u8]>>) -> ImageResult<Vec<u8>> {
    let is_photograph = reader.format() == Some(ImageFormat::Jpeg);
    let mut decoder = reader.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if picture.width().max(picture.height()) > MAX_SIDE {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    picture.apply_orientation(orientation);

    let mut bytes = Vec::new();
    if !is_photograph {
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_SENT_BYTES {
            return Ok(bytes);
        }
        // A JPEG has no transparency.
        let mut paper = RgbaImage::from_pixel(picture.width(), picture.height(), Rgba([255; 4]));
        imageops::overlay(&mut paper, &picture.into_rgba8(), 0, 0);
        picture = paper.into();
    }
    let pixels = picture.into_rgb8();
    for quality in JPEG_QUALITIES {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(&pixels)?;
        if bytes.len() <= MAX_SENT_BYTES {
            break;
        }
    }
    Ok(bytes)
}
