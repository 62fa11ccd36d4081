"""The bundled model, which `probworks demo` validates."""
