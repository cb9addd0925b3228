pub type Method = std::borrow::Cow<'static, str>;
