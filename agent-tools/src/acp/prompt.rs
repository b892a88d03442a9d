//! An editor's prompt as a message for the model.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use agent_core::message::{Image, UserMessage};
use agent_core::text::Redactor;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::editor::fenced;
use super::error::{Result, invalid};
use super::workspace::Workspace;

/// A mention stays where the user put it, and the embedded files follow the words.
struct Draft<'a> {
    workspace: &'a Workspace,
    redactor: &'a Redactor,
    message: UserMessage,
    files: String,
}

pub(super) fn message(
    blocks: Vec<ContentBlock>,
    workspace: &Workspace,
    redactor: &Redactor,
) -> Result<UserMessage> {
    let mut draft = Draft {
        workspace,
        redactor,
        message: UserMessage::default(),
        files: String::new(),
    };
    for block in blocks {
        draft.add(block)?;
    }
    draft.message.text += &draft.files;
    Ok(draft.message)
}

impl Draft<'_> {
    fn add(&mut self, block: ContentBlock) -> Result<()> {
        match block {
            ContentBlock::Text(text) => self.add_words(&text.text),
            ContentBlock::Image(image) => self.add_image(&image.mime_type, &decode(&image.data)?),
            // The model reads it with its own tools, which the jail and the rules bind.
            ContentBlock::ResourceLink(link) => drop(self.mention(&link.uri)),
            ContentBlock::Resource(embedded) => self.embed(embedded.resource)?,
            _ => {
                return Err(invalid(
                    "a prompt may hold text, images, files and links, but no audio",
                ));
            }
        }
        Ok(())
    }

    fn embed(&mut self, resource: EmbeddedResourceResource) -> Result<()> {
        match resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                self.add_file(&file.uri, &file.text)
            }
            EmbeddedResourceResource::BlobResourceContents(file) => {
                let bytes = decode(&file.blob)?;
                let image = Image::new(file.mime_type.unwrap_or_default(), &bytes);
                if image.dimensions().is_some() {
                    self.mention(&file.uri);
                    self.message.images.push(image);
                } else {
                    let text = str::from_utf8(&bytes)
                        .ok()
                        .filter(|text| !text.contains('\0'));
                    let left_out = format!("[binary, {} bytes, left out]", bytes.len());
                    self.add_file(&file.uri, text.unwrap_or(&left_out));
                }
            }
            _ => return Err(invalid("an embedded resource must have `text` or `blob`")),
        }
        Ok(())
    }

    /// Some editors put their own spaces between blocks, and some do not.
    fn add_words(&mut self, words: &str) {
        let text = &mut self.message.text;
        let is_visible = |character: char| !character.is_whitespace();
        if text.ends_with(is_visible) && words.starts_with(is_visible) {
            text.push(' ');
        }
        *text += words;
    }

    fn add_image(&mut self, media_type: &str, bytes: &[u8]) {
        self.message.images.push(Image::new(media_type, bytes));
    }

    /// The user did not type a file's text, so it is redacted as if a tool had read it.
    fn add_file(&mut self, uri: &str, text: &str) {
        let name = self.mention(uri);
        let text = fenced(&self.redactor.redact(text));
        self.files += &format!("\n\n{name}, as the editor has it:\n{text}");
    }

    fn mention(&mut self, uri: &str) -> String {
        let name = self.path_of(uri).unwrap_or_else(|| uri.into());
        let name = format!("`{}`", self.redactor.redact(&name));
        self.add_words(&name);
        name
    }

    /// The path that the tools take, with any selection such as `#L3:9`.
    fn path_of(&self, uri: &str) -> Option<String> {
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
        let path = self.workspace.relative(&url.to_file_path().ok()?)?;
        let path = path.to_str().filter(|path| !path.is_empty()).unwrap_or(".");
        Some(match url.fragment() {
            Some(selection) => format!("{path}#{selection}"),
            None => path.into(),
        })
    }
}

fn decode(base64: &str) -> Result<Vec<u8>> {
    let bytes = STANDARD.decode(base64);
    bytes.map_err(|cause| {
        invalid(format!(
            "an image or a file in the prompt is not base64: {cause}"
        ))
    })
}
