@echo off
rem Adds an optional part to this folder, from PyPI. With no name, it is tensorrt, for NVIDIA GPUs.
setlocal
set "extra=%~1"
if not defined extra set "extra=tensorrt"
if not exist "%~dp0python\extras\%extra%.txt" goto unknown
"%~dp0python\python.exe" -s -m pip install --no-warn-script-location -r "%~dp0python\extras\%extra%.txt" %2 %3 %4 %5
set "status=%errorlevel%"
rem After a double click, the window would close before it could be read.
if "%~1"=="" pause
exit /b %status%

:unknown
echo error: the extras are tensorrt, tensorrt-rtx, triton, openvino and train 1>&2
exit /b 2
