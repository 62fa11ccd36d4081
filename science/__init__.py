"""The methods, as functions of arrays and files. No FireWorks, MongoDB or terminal."""
