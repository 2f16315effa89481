from .reading import FileReader as PdfReader

__all__ = ["PdfReader"]
