"""Test equipment that lets real, unmodified kind run where no image can be pulled.

python -m tests.kind_equipment -- CMD...
"""
